#include "core/stream/current.h"

#include <utility>

namespace polydev::core {
namespace {

struct Default {
  explicit Default(Device& device) : stream(Stream::Create(device, {POLYDEV_PRIORITY_NORMAL})) {}
  Ref<Stream> stream;
};
constinit PerDevice<Default> defaults;

}  // namespace

Stream& DefaultStream(Device& device) { return *defaults.Get(device).stream; }

Ref<Stream> ExchangeCurrentStream(Device& device, Stream* stream) {
  if (stream != nullptr && &stream->device() != &device) {
    device.Fail(POLYDEV_INVALID_ARGUMENT, "a stream of ", stream->device().Label(),
                " cannot be its current stream");
  }
  auto& streams = ThisThread().current_streams;
  if (streams.size() <= device.id()) streams.resize(device.id() + 1);
  Ref<RefCounted> previous = std::exchange(streams[device.id()], Ref<RefCounted>(stream));
  return Ref<Stream>::Adopt(static_cast<Stream*>(previous.Detach()));
}

}  // namespace polydev::core
