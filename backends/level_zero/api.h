// The functions of Level Zero's loader. All are in version 1.4 of the API.
#ifndef POLYDEV_BACKENDS_LEVEL_ZERO_API_H_
#define POLYDEV_BACKENDS_LEVEL_ZERO_API_H_

#include <level_zero/ze_api.h>
#include <level_zero/zes_api.h>
#include <vector>
#include "backends/common/library.h"

namespace polydev::backend::level_zero {

// clang-format off
#define POLYDEV_ZE_FUNCTIONS(X) \
  X(zeInit) X(zeDriverGet) X(zeDriverGetExtensionFunctionAddress) \
  X(zeDeviceGet) X(zeDeviceGetProperties) X(zeDeviceGetMemoryProperties) \
  X(zeDeviceGetCommandQueueGroupProperties) X(zeDeviceCanAccessPeer) X(zeDevicePciGetPropertiesExt) \
  X(zeContextCreate) X(zeContextDestroy) \
  X(zeMemAllocDevice) X(zeMemAllocHost) X(zeMemFree) X(zeMemGetAllocProperties) \
  X(zeCommandListCreateImmediate) X(zeCommandListDestroy) X(zeCommandListAppendBarrier) \
  X(zeCommandListAppendMemoryCopy) X(zeCommandListAppendMemoryFill) X(zeCommandListAppendLaunchKernel) \
  X(zeCommandListAppendWaitOnEvents) X(zeCommandListAppendWriteGlobalTimestamp) \
  X(zeEventPoolCreate) X(zeEventPoolDestroy) X(zeEventCreate) X(zeEventDestroy) \
  X(zeEventQueryStatus) X(zeEventHostReset) \
  X(zeModuleCreate) X(zeModuleDestroy) X(zeModuleBuildLogGetString) X(zeModuleBuildLogDestroy) \
  X(zeKernelCreate) X(zeKernelDestroy) X(zeKernelGetProperties) X(zeKernelSetGroupSize) \
  X(zeKernelSetArgumentValue) \
  X(zeVirtualMemQueryPageSize) X(zeVirtualMemReserve) X(zeVirtualMemFree) X(zeVirtualMemMap) \
  X(zeVirtualMemUnmap) X(zePhysicalMemCreate) X(zePhysicalMemDestroy) \
  X(zesDeviceEnumMemoryModules) X(zesMemoryGetState)
// clang-format on

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define POLYDEV_DECLARE(name) static inline Symbol<Api, decltype(&::name)> name;
  POLYDEV_ZE_FUNCTIONS(POLYDEV_DECLARE)
#undef POLYDEV_DECLARE

  // Loads the loader, and starts its drivers.
  static void Start();

  [[noreturn]] static void Fail(ze_result_t result, const char* call,
                                const std::string& detail = "");
  static void Forget(ze_result_t /*result*/) {}
};

// Calls a function whose last two arguments are a count and an array, each of whose items starts
// out as `blank`.
template <class Item, class Function, class... Args>
std::vector<Item> List(const Item& blank, const Function& function, Args... args) {
  uint32_t count = 0;
  function(args..., &count, static_cast<Item*>(nullptr));
  std::vector<Item> items(count, blank);
  if (count != 0) function(args..., &count, items.data());
  items.resize(count);
  return items;
}

}  // namespace polydev::backend::level_zero

#endif  // POLYDEV_BACKENDS_LEVEL_ZERO_API_H_
