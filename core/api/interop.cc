#include <polydev/interop.h>

#include <utility>

#include "core/api/arguments.h"
#include "core/api/call.h"
#include "core/kernel/native_work.h"
#include "core/memory/foreign.h"

using namespace polydev::core;

namespace {

template <class Object>
auto* Wrap(const polydev_wrap_desc* desc) {
  const polydev_wrap_desc given = ReadDesc(desc);
  CheckFlags(given.flags, POLYDEV_WRAP_OWNED);
  return GiveOut(Object::Wrap(DeviceOrCurrent(given.device), given.native, given.flags));
}

}  // namespace

polydev_status polydev_device_native(polydev_device* device, void** context) {
  return Call(
      __func__,
      [&] {
        NotNull(context, "context");
        *context = NativeContext(DeviceOrCurrent(device));
      },
      context);
}

polydev_status polydev_device_vendor_table(polydev_device* device, const char* name,
                                           const void** table, void** plugin_device) {
  return Call(
      __func__,
      [&] {
        NotNull(table, "table");
        Device& owner = DeviceOrCurrent(device);
        const void* found = VendorTable(owner, NotNull(name, "name"));
        if (plugin_device != nullptr) *plugin_device = owner.Open();
        *table = found;
      },
      table, plugin_device);
}

polydev_status polydev_stream_native(polydev_stream* stream, void** native) {
  return Call(
      __func__,
      [&] {
        NotNull(native, "native");
        *native = StreamOrCurrent(stream).Native();
      },
      native);
}

polydev_status polydev_event_native(polydev_event* event, void** native) {
  return Call(
      __func__,
      [&] {
        NotNull(native, "native");
        *native = Required(event, "event").Native();
      },
      native);
}

polydev_status polydev_stream_wrap(const polydev_wrap_desc* desc, polydev_stream** stream) {
  return Call(
      __func__,
      [&] {
        NotNull(stream, "stream");
        *stream = Wrap<Stream>(desc);
      },
      stream);
}

polydev_status polydev_event_wrap(const polydev_wrap_desc* desc, polydev_event** event) {
  return Call(
      __func__,
      [&] {
        NotNull(event, "event");
        *event = Wrap<Event>(desc);
      },
      event);
}

polydev_status polydev_call_native(polydev_stream* stream, polydev_native_function function,
                                   polydev_release_function release, void* data,
                                   const polydev_arg* uses, uint32_t use_count, uint32_t flags) {
  CallbackData owned(data, release);
  return Call(__func__, [&] {
    CheckFlags(flags);
    CallNative(StreamOrCurrent(stream), NotNull(function, "function"), std::move(owned),
               Args(uses, use_count, "uses"));
  });
}

polydev_status polydev_buffer_wrap(const polydev_buffer_wrap_desc* desc,
                                   polydev_release_function release, void* data,
                                   polydev_buffer** buffer) {
  CallbackData owner(data, release);
  return Call(
      __func__,
      [&] {
        NotNull(buffer, "buffer");
        const polydev_buffer_wrap_desc given = ReadDesc(desc);
        CheckFlags(given.flags);
        *buffer = GiveOut(WrapMemory(DeviceOrCurrent(given.device), given.address, given.bytes,
                                     std::move(owner)));
      },
      buffer);
}
