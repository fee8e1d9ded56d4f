// A handle is the address of its object. Under POLYDEV_VALIDATE each one is checked on its way in,
// and counted on its way out.
#ifndef POLYDEV_CORE_API_HANDLES_H_
#define POLYDEV_CORE_API_HANDLES_H_

#include <polydev/polydev.h>

#include <string>

#include "core/base/ref.h"
#include "core/base/settings.h"
#include "core/collective/group.h"
#include "core/graph/graph.h"
#include "core/kernel/module.h"
#include "core/memory/allocation.h"
#include "core/memory/buffer.h"
#include "core/stream/event.h"
#include "core/validate/handles.h"

namespace polydev::core {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define POLYDEV_HANDLE(kind, Object)                                                             \
  inline Object* Unchecked(polydev_##kind* handle) { return reinterpret_cast<Object*>(handle); } \
  inline polydev_##kind* ToHandle(Object* object) {                                              \
    return reinterpret_cast<polydev_##kind*>(object);                                            \
  }                                                                                              \
  inline const char* KindOf(const polydev_##kind*) { return #kind; }
// NOLINTEND(bugprone-macro-parentheses)
POLYDEV_HANDLE(device, Device)
POLYDEV_HANDLE(stream, Stream)
POLYDEV_HANDLE(event, Event)
POLYDEV_HANDLE(buffer, Buffer)
POLYDEV_HANDLE(pool, Pool)
POLYDEV_HANDLE(module, Module)
POLYDEV_HANDLE(kernel, Kernel)
POLYDEV_HANDLE(group, Group)
POLYDEV_HANDLE(graph, Graph)
#undef POLYDEV_HANDLE

// Only under validation. Null passes.
template <class... Handles>
[[gnu::cold, gnu::noinline]] void CheckHandles(Handles*... handles) {
  ((handles != nullptr ? CheckHandle(handles, KindOf(handles)) : void()), ...);
}
[[gnu::cold]] void CheckHandles(polydev_device* device);

template <class Handle>
auto* FromHandle(Handle* handle) {
  if (Validating()) [[unlikely]]
    CheckHandles(handle);
  return Unchecked(handle);
}

std::string Describe(const Stream& stream);
std::string Describe(const Event& event);
std::string Describe(const Buffer& buffer);
std::string Describe(const Pool& pool);
std::string Describe(const Module& module);
std::string Describe(const Kernel& kernel);
std::string Describe(const Group& group);
std::string Describe(const Graph& graph);

// Hands a reference, or none, to the caller.
template <class Object>
auto* GiveOut(Ref<Object> object) {
  auto* handle = ToHandle(object.get());
  if (GetSettings().validate && object)
    NoteHandleGivenOut(handle, KindOf(handle), Describe(*object), !object->shared());
  object.Detach();
  return handle;
}

// These have no status to return, so validation logs a bad handle and they leave it alone.
void RetainObject(RefCounted* object, const void* handle, const char* kind) noexcept;
void ReleaseObject(const char* function, RefCounted* object, const void* handle,
                   const char* kind) noexcept;

template <class Handle>
void RetainHandle(Handle* handle) noexcept {
  if (handle != nullptr) RetainObject(Unchecked(handle), handle, KindOf(handle));
}

template <class Handle>
void ReleaseHandle(const char* function, Handle* handle) noexcept {
  if (handle != nullptr) ReleaseObject(function, Unchecked(handle), handle, KindOf(handle));
}

}  // namespace polydev::core

#endif  // POLYDEV_CORE_API_HANDLES_H_
