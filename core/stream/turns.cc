#include "core/stream/turns.h"

namespace polydev::core {

void Turns::Enter(Stream& stream) {
  if (&stream.UsableQueue() == last_queue_.get()) return;
  if (Ref<Marker> end = last_queue_ ? last_queue_->MarkerFor(last_epoch_) : Ref<Marker>())
    stream.Follow({.point = {std::move(end)}});
  if (last_notes_.precedence) Validator::Get().Wait(stream.id(), last_notes_.precedence);
}

void Turns::Leave(Stream& stream) {
  Queue& queue = stream.UsableQueue();
  if (&queue != last_queue_.get()) last_queue_ = Ref<Queue>(&queue);
  last_epoch_ = queue.EpochOfRelease();
  if (Validating()) last_notes_ = NotesOf(stream.id());
}

bool Turns::Rest() {
  if (last_queue_->Poll(last_epoch_)) last_queue_ = {};
  return !last_queue_;
}

}  // namespace polydev::core
