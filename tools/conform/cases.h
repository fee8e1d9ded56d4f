// The conformance cases. A case must never fail a correct plugin, however slow: it may use delays
// to provoke a fault, but judges only bytes and outcomes.
#ifndef POLYDEV_TOOLS_CONFORM_CASES_H_
#define POLYDEV_TOOLS_CONFORM_CASES_H_

#include <span>

#include "tools/conform/subject.h"

namespace polydev::conform {

struct Case {
  const char* name;
  const char* hook;  // The one that is at fault, unless another fails, crashes or hangs on the way.
  const char* rule;
  void (*run)(Subject& subject);
};

// One for each file of cases. Earlier ones test what later ones rely on.
std::span<const Case> DeviceCases();
std::span<const Case> CopyCases();
std::span<const Case> MemoryCases();
std::span<const Case> HugeCases();
std::span<const Case> StreamCases();
std::span<const Case> EventCases();
std::span<const Case> TransferCases();
std::span<const Case> VirtualMemoryCases();
std::span<const Case> KernelCases();
std::span<const Case> DeviceKernelCases();
std::span<const Case> RandomCases();
std::span<const Case> GraphCases();
std::span<const Case> CollectiveCases();
std::span<const Case> InteropCases();
std::span<const Case> ThreadCases();
std::span<const Case> LeakCases();
std::span<const Case> CoreCases();

}  // namespace polydev::conform

#endif  // POLYDEV_TOOLS_CONFORM_CASES_H_
