// Each device's default stream, and the thread's current stream on each device.
#ifndef POLYDEV_CORE_STREAM_CURRENT_H_
#define POLYDEV_CORE_STREAM_CURRENT_H_

#include "core/base/ref.h"
#include "core/base/thread_state.h"
#include "core/stream/stream.h"

namespace polydev::core {

Stream& DefaultStream(Device& device);

// Returns the stream that the thread has set, or else the default stream. The result lives until
// the thread sets another.
inline Stream& CurrentStream(Device& device, const ThreadState& thread = ThisThread()) {
  const auto& streams = thread.current_streams;
  if (device.id() < streams.size() && streams[device.id()])
    return static_cast<Stream&>(*streams[device.id()]);
  return DefaultStream(device);
}

// Sets the thread's current stream, or unsets it if `stream` is null. Returns what was set before.
Ref<Stream> ExchangeCurrentStream(Device& device, Stream* stream);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_CURRENT_H_
