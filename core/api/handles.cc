#include "core/api/handles.h"

#include "core/api/call.h"
#include "core/validate/report.h"

namespace polydev::core {

void CheckHandles(polydev_device* device) {
  if (device == nullptr || Device::Exists(device)) return;
  FailValidation(POLYDEV_INVALID_ARGUMENT, "the device handle ",
                 FormatHex(reinterpret_cast<uintptr_t>(device)), " was never given out");
}

std::string Describe(const Stream& stream) { return stream.id().Name(); }

std::string Describe(const Event& /*event*/) { return "an event"; }

std::string Describe(const Buffer& buffer) {
  if (buffer.range().resource == nullptr) return "the raw memory of " + buffer.device().Label();
  return Concat(buffer.range().resource == &buffer ? "a buffer of " : "a view of ",
                FormatBytes(buffer.range().size), buffer.pinned() ? " pinned by " : " on ",
                buffer.device().Label());
}

std::string Describe(const Graph& /*graph*/) { return "a graph"; }
std::string Describe(const Group& group) { return "a group on " + group.device().Label(); }
std::string Describe(const Pool& pool) { return "a pool on " + pool.device().Label(); }

std::string Describe(const Module& module) { return "a module on " + module.device().Label(); }

std::string Describe(const Kernel& kernel) {
  return Concat("the kernel ", Quote(kernel.name()), " on ", kernel.device().Label());
}

void RetainObject(RefCounted* object, const void* handle, const char* kind) noexcept {
  SafeCall("retain", [&] {
    if (Validating()) NoteHandleRetained(handle, kind);
    object->Retain();
  });
}

void ReleaseObject(const char* function, RefCounted* object, const void* handle,
                   const char* kind) noexcept {
  SafeCall(function, [&] {
    ThreadState& thread = ThisThread();
    const CallScope scope(thread, function);
    if (Validating()) NoteHandleReleased(handle, kind);
    if (Exiting()) return;
    if (thread.postponed_releases != nullptr) {
      thread.postponed_releases->emplace_back();
      thread.postponed_releases->back() = Ref<RefCounted>::Adopt(object);
    } else {
      object->Release();
    }
  });
}

}  // namespace polydev::core
