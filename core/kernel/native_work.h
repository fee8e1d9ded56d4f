// The caller's own calls to the vendor's API, in stream order.
#ifndef POLYDEV_CORE_KERNEL_NATIVE_WORK_H_
#define POLYDEV_CORE_KERNEL_NATIVE_WORK_H_

#include <polydev/interop.h>

#include <span>

#include "core/stream/executor/host_call.h"
#include "core/stream/stream.h"

namespace polydev::core {

// See polydev_call_native.
void CallNative(Stream& stream, polydev_native_function function, CallbackData data,
                std::span<const polydev_arg> uses);

void* NativeContext(Device& device);

// A table under a name of the vendor's own.
const void* VendorTable(Device& device, const char* name);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_KERNEL_NATIVE_WORK_H_
