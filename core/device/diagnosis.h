// Everything that decides which devices a process has, for `polydev doctor`.
#ifndef POLYDEV_CORE_DEVICE_DIAGNOSIS_H_
#define POLYDEV_CORE_DEVICE_DIAGNOSIS_H_

#include <string>
#include <vector>

namespace polydev::core {

struct Fact {
  const char* section;
  std::string subject;
  std::string text;
  bool problem = false;
};

// Starts every permitted backend. The facts of one section are adjacent.
std::vector<Fact> Diagnose();

}  // namespace polydev::core

#endif  // POLYDEV_CORE_DEVICE_DIAGNOSIS_H_
