#include "core/graph/shared_pool.h"

#include <map>
#include <utility>

namespace polydev::core {
namespace {

struct ById {
  Lock lock;
  std::map<std::pair<const Device*, uint64_t>, std::weak_ptr<SharedPool>> pools;
};
constinit PerProcess<ById> by_id;

}  // namespace

std::shared_ptr<SharedPool> SharedPool::Of(Device& device, uint64_t id) {
  if (id == 0) return std::make_shared<SharedPool>(device);
  ById& all = by_id.Get();
  const std::lock_guard guard(all.lock);
  std::erase_if(all.pools, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<SharedPool> pool = all.pools[{&device, id}].lock();
  if (!pool) all.pools[{&device, id}] = pool = std::make_shared<SharedPool>(device);
  return pool;
}

void SharedPool::MoveTo(Stream& stream, Queue& queue) {
  if (last_queue_) {
    if (Ref<Marker> end = last_queue_->MarkerFor(last_epoch_))
      stream.Follow({.point = {std::move(end)}});
    if (last_notes_.precedence) Validator::Get().Wait(stream.id(), last_notes_.precedence);
  }
  last_queue_ = Ref<Queue>(&queue);
}

void SharedPool::NoteReplay(Stream& stream, Queue& queue) {
  last_epoch_ = queue.EpochOfRelease();
  if (Validating()) last_notes_ = NotesOf(stream.id());
}

}  // namespace polydev::core
