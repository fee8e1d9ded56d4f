#include "backends/gloo/channel.h"

#include <cstring>
#include "backends/common/hook.h"

namespace polydev::backend::gloo {
namespace {

constexpr uint64_t kMessage = 0;
constexpr uint64_t kAck = 1;
// The core enforces timeouts. A timeout inside Gloo would close every connection.
constexpr std::chrono::milliseconds kForever = std::chrono::hours(24 * 365 * 50);

polydev_status NotYet(const std::optional<std::string>& failure) {
  return failure ? Failure(POLYDEV_UNAVAILABLE, *failure).Report()
                 : polydev_status{POLYDEV_NOT_READY};
}

}  // namespace

Channel::Slot::Slot(::gloo::transport::Context& context, size_t size)
    : bytes(std::make_unique_for_overwrite<std::byte[]>(size)),
      buffer(context.createUnboundBuffer(bytes.get(), size)) {}

Channel::Channel(::gloo::transport::Context& context, int peer, size_t largest)
    : peer_(peer),
      outgoing_(context, largest),
      incoming_{{{context, largest}, {context, largest}}},
      ack_in_(context, 1),
      ack_out_(context, 1) {
  ack_out_.bytes[0] = {};
  try {
    sender_ = std::thread([this] { Serve(&Channel::SendOne, send_failure_); });
    receiver_ = std::thread([this] { Serve(&Channel::ReceiveOne, receive_failure_); });
  } catch (const std::exception&) {
    Stop();
    throw;
  }
}

void Channel::Stop() {
  {
    const std::lock_guard guard(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (Slot* slot : {&outgoing_, &incoming_.front(), &incoming_.back(), &ack_in_, &ack_out_}) {
    slot->buffer->abortWaitRecv();
    slot->buffer->abortWaitSend();
  }
  if (sender_.joinable()) sender_.join();
  if (receiver_.joinable()) receiver_.join();
}

void Channel::Serve(bool (Channel::*step)(), std::optional<std::string>& failure) {
  try {
    while ((this->*step)()) {
    }
  } catch (const std::exception& error) {
    const char* source_line_end = std::strstr(error.what(), "] ");
    const std::lock_guard guard(mutex_);
    failure = source_line_end != nullptr ? source_line_end + 2 : error.what();
  }
}

bool Channel::SendOne() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return stopping_ || sending_; });
  if (stopping_) return false;
  const size_t size = sending_.value_or(0);
  lock.unlock();
  ack_in_.buffer->recv(peer_, kAck);
  outgoing_.buffer->send(peer_, kMessage, 0, size);
  if (!outgoing_.buffer->waitSend(kForever) || !ack_in_.buffer->waitRecv(kForever)) return false;
  lock.lock();
  sending_.reset();
  return true;
}

bool Channel::ReceiveOne() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return stopping_ || received_ - dropped_ < incoming_.size(); });
  if (stopping_) return false;
  const Slot& slot = incoming_.at(received_ % incoming_.size());
  lock.unlock();
  slot.buffer->recv(peer_, kMessage);
  if (!slot.buffer->waitRecv(kForever)) return false;
  lock.lock();
  ++received_;
  lock.unlock();
  ack_out_.buffer->send(peer_, kAck);
  return ack_out_.buffer->waitSend(kForever);
}

polydev_status Channel::Send(const void* message, size_t size) {
  if (size > outgoing_.buffer->size)
    throw Failure(POLYDEV_INVALID_ARGUMENT, "the message is too large");
  const std::lock_guard guard(mutex_);
  if (sending_) return NotYet(send_failure_);
  std::memcpy(outgoing_.bytes.get(), message, size);
  sending_ = size;
  changed_.notify_all();
  return POLYDEV_OK;
}

polydev_status Channel::Receive(const void** message) {
  const std::lock_guard guard(mutex_);
  if (received_ == dropped_) return NotYet(receive_failure_);
  *message = incoming_.at(dropped_ % incoming_.size()).bytes.get();
  return POLYDEV_OK;
}

void Channel::Drop() {
  const std::lock_guard guard(mutex_);
  ++dropped_;
  changed_.notify_all();
}

polydev_status Channel::Flush() {
  const std::lock_guard guard(mutex_);
  return sending_ ? NotYet(send_failure_) : polydev_status{POLYDEV_OK};
}

}  // namespace polydev::backend::gloo
