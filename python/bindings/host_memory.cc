#include "python/bindings/host_memory.h"

#include <algorithm>
#include "python/bindings/call.h"

namespace polydev::python {
namespace {

struct OpenCaptures {
  std::mutex mutex;  // Guards `all`, and the memory of each.
  std::set<CapturedUses*> all;
  std::atomic<bool> any = false;
};

OpenCaptures& Captures() {
  static auto& captures = *new OpenCaptures;
  return captures;
}

bool IsAtRest(const Stream& stream) {
  return !stream.capturing() && Api().stream_query(stream.get()) == POLYDEV_OK;
}

}  // namespace

void HostMemory::Share() {
  shared_ = true;
  std::unique_lock lock(mutex_);
  const std::vector<Stream> streams = streams_;
  lock.unlock();
  for (const Stream& stream : streams) {
    // Through an event, since synchronising would clear an error that the stream's owner must see.
    if (!stream.capturing()) stream.Record().Synchronize(WaitLimit());
  }
}

void HostMemory::AfterUse(const Stream& stream) {
  if (Captures().any && stream.capturing()) {
    const std::lock_guard guard(Captures().mutex);
    for (CapturedUses* capture : Captures().all) capture->memory_.insert(weak_from_this());
  } else if (shared_) {
    if (!stream.capturing()) stream.Synchronize(WaitLimit());
  } else if (latest_ != stream.get()) {
    const std::lock_guard guard(mutex_);
    if (std::ranges::find(streams_, stream) == streams_.end()) {
      // Pruning only when the list is full keeps the cost for each stream constant.
      if (streams_.size() == streams_.capacity()) std::erase_if(streams_, IsAtRest);
      streams_.push_back(stream);
    }
    latest_ = stream.get();
  }
}

void CapturedUses::Open() {
  const std::lock_guard guard(Captures().mutex);
  memory_.clear();
  Captures().all.insert(this);
  Captures().any = true;
}

void CapturedUses::Close() {
  const std::lock_guard guard(Captures().mutex);
  Captures().all.erase(this);
  Captures().any = !Captures().all.empty();
}

void CapturedUses::AfterReplay(const Stream& stream) const {
  for (const std::weak_ptr<HostMemory>& weak : memory_) {
    if (const std::shared_ptr<HostMemory> memory = weak.lock()) memory->AfterUse(stream);
  }
}

}  // namespace polydev::python
