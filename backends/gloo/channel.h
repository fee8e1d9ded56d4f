// Messages to and from one peer, without blocking.
#ifndef POLYDEV_BACKENDS_GLOO_CHANNEL_H_
#define POLYDEV_BACKENDS_GLOO_CHANNEL_H_

#include <gloo/transport/context.h>
#include <gloo/transport/unbound_buffer.h>
#include <polydev/types.h>
#include <array>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

namespace polydev::backend::gloo {

// Turns Gloo's blocking sends and receives into the polling calls of the transport table, with one
// thread for each direction. Each message is acknowledged, because Gloo resets a connection when it
// closes it, which would lose a message that is still on its way.
class Channel {
 public:
  Channel(::gloo::transport::Context& context, int peer, size_t largest);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() { Stop(); }

  // Ends the threads. The caller must then close the connection before it destroys the channel.
  void Stop();

  // These four are the transport table's hooks of the same names.
  polydev_status Send(const void* message, size_t size);
  polydev_status Receive(const void** message);
  void Drop();
  polydev_status Flush();

 private:
  struct Slot {
    Slot(::gloo::transport::Context& context, size_t size);

    std::unique_ptr<std::byte[]> bytes;
    std::unique_ptr<::gloo::transport::UnboundBuffer> buffer;
  };

  // Repeats `step` until the step returns false, or throws and so sets `failure`.
  void Serve(bool (Channel::*step)(), std::optional<std::string>& failure);
  bool SendOne();
  bool ReceiveOne();

  const int peer_;
  Slot outgoing_;
  std::array<Slot, 2> incoming_;
  Slot ack_in_;
  Slot ack_out_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool stopping_ = false;
  std::optional<size_t> sending_;
  size_t received_ = 0;
  size_t dropped_ = 0;
  std::optional<std::string> send_failure_;
  std::optional<std::string> receive_failure_;
  std::thread sender_;
  std::thread receiver_;
};

}  // namespace polydev::backend::gloo

#endif  // POLYDEV_BACKENDS_GLOO_CHANNEL_H_
