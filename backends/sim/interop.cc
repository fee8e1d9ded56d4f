#include <utility>

#include "backends/sim/hooks.h"

namespace polydev::backend::sim {
namespace {

constinit thread_local int32_t current_device = -1;

template <class Native>
Native* RequireNative(void* native) {
  if (native == nullptr) throw Failure(POLYDEV_INVALID_ARGUMENT, "the native object is NULL");
  return static_cast<Native*>(native);
}

polydev_status NativeContext(polydev_plugin_device* handle, void** context) {
  return RunHook(handle, Hook::native_context, [&](Device& device) { *context = &device; });
}

polydev_status WithDevice(polydev_plugin_device* handle, polydev_host_function function,
                          void* data) {
  return RunHook(handle, Hook::with_device, [&](Device& device) {
    const int32_t before = std::exchange(current_device, static_cast<int32_t>(device.ordinal()));
    const polydev_status status = function(data);
    current_device = before;
    return status;
  });
}

polydev_status NativeStream(polydev_plugin_device* handle, polydev_plugin_stream* stream,
                            void** native) {
  return RunHook(handle, Hook::native_stream,
                 [&](Device&) { *native = StreamHandle::Of(stream).stream; });
}

polydev_status NativeEvent(polydev_plugin_device* handle, polydev_plugin_event* event,
                           void** native) {
  return RunHook(handle, Hook::native_event,
                 [&](Device&) { *native = EventHandle::Of(event).event.get(); });
}

polydev_status WrapStream(polydev_plugin_device* handle, void* native, uint32_t flags,
                          polydev_plugin_stream** stream) {
  return RunHook(handle, Hook::wrap_stream, [&](Device&) {
    CheckFlags(flags, POLYDEV_WRAP_OWNED);
    *stream = StreamHandle::Make(RequireNative<Stream>(native), flags != 0);
  });
}

polydev_status WrapEvent(polydev_plugin_device* handle, void* native, uint32_t flags,
                         polydev_plugin_event** event) {
  return RunHook(handle, Hook::wrap_event, [&](Device& device) {
    CheckFlags(flags, POLYDEV_WRAP_OWNED);
    *event = EventHandle::Make(device, {.event = RequireNative<Event>(native)->shared_from_this(),
                                        .borrowed = flags == 0});
  });
}

// For the driver's functions, which have no status: `otherwise` stands for every failure.
template <class Result, class Body>
Result OnDevice(uint32_t ordinal, Result otherwise, const Body& body) {
  try {
    Device* device = FindDevice(ordinal);
    return device != nullptr ? body(*device) : otherwise;
  } catch (const std::exception&) {
    return otherwise;
  }
}

int64_t Count(uint32_t ordinal, const char* name) {
  return OnDevice<int64_t>(
      ordinal, -1, [&](Device& device) { return device.Count(name != nullptr ? name : ""); });
}

void* Translate(uint32_t ordinal, polydev_address address, uint64_t size) {
  return OnDevice<void*>(ordinal, nullptr, [&](Device& device) {
    return device.memory().Translate(address, size).get();
  });
}

void* CreateStream(uint32_t ordinal) {
  return OnDevice<void*>(
      ordinal, nullptr, [](Device& device) { return new Stream(device, POLYDEV_PRIORITY_NORMAL); });
}

polydev_status Enqueue(void* stream, polydev_host_function function, void* data) {
  return Guard([&] { RequireNative<Stream>(stream)->EnqueueCall(function, data); });
}

}  // namespace

const polydev_interop_table kInteropTable = {
    .size = sizeof kInteropTable,
    .native_context = NativeContext,
    .with_device = WithDevice,
    .native_stream = NativeStream,
    .native_event = NativeEvent,
    .wrap_stream = WrapStream,
    .wrap_event = WrapEvent,
};

polydev_sim_table DriverTable(uint32_t ordinal) {
  return {
      .size = sizeof(polydev_sim_table),
      .ordinal = ordinal,
      .count = Count,
      .current_device = [] { return current_device; },
      .translate = Translate,
      .stream_create = CreateStream,
      .stream_destroy = [](void* stream) { delete static_cast<Stream*>(stream); },
      .stream_priority = [](void* stream) { return static_cast<Stream*>(stream)->priority(); },
      .stream_enqueue = Enqueue,
  };
}

}  // namespace polydev::backend::sim
