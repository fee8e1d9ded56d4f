// Everything that decides which devices a process has, for `polydev doctor`.
#ifndef POLYDEV_CORE_DEVICE_DIAGNOSIS_H_
#define POLYDEV_CORE_DEVICE_DIAGNOSIS_H_

#include <string>
#include <vector>

namespace polydev::core {

// One entry of the report. Its strings are valid UTF-8.
struct Fact {
  const char* section;   // Such as "Backends".
  std::string subject;   // Such as "cuda".
  std::string text;      // May have several lines.
  bool problem = false;  // The user should mend something.
};

// Returns the report, with the facts of each section together. This starts the driver of every
// backend that POLYDEV_BACKENDS permits.
std::vector<Fact> Diagnose();

}  // namespace polydev::core

#endif  // POLYDEV_CORE_DEVICE_DIAGNOSIS_H_
