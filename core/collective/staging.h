// Gives the host engine pinned copies of the memory that the host cannot reach.
#ifndef POLYDEV_CORE_COLLECTIVE_STAGING_H_
#define POLYDEV_CORE_COLLECTIVE_STAGING_H_

#include <map>
#include <memory_resource>
#include <span>
#include <vector>

#include "core/collective/collective.h"
#include "core/memory/buffer.h"
#include "core/stream/stream.h"

namespace polydev::core {

// Inputs arrive in chunks while the engine works on earlier ones, and results go back in chunks
// too. The copies run on a stream of this object's own. They are part of an operation that
// validation and tracing have seen already, so they go straight to that stream's queue.
//
// It serves one call at a time, and keeps its own bookkeeping's memory for the next.
class Staging {
 public:
  explicit Staging(Device& device);

  static bool IsNeeded(const MemoryRange& range) {
    return range.device != nullptr && !range.device->host_accessible();
  }

  // Starts the downloads, and returns the operations with all of their memory on the host. Finish
  // must follow or, if anything has thrown, Abandon. Both wait for the copies.
  std::span<const Collective> Begin(std::span<const Collective> operations);
  void Finish();
  void Abandon() noexcept;

  // The engine calls the first before it reads a part of that memory, and the second after it has
  // written one.
  void AwaitInput(const std::byte* part, size_t size);
  void NoteOutput(const std::byte* part, size_t size);

 private:
  struct Copy {
    Ref<Buffer> host;
    MemoryRange device;
    size_t first_arrival;  // For an input: where its chunks' fences begin in `arrivals_`.
  };
  static constexpr size_t kNoInput = SIZE_MAX;

  // Both point `range` at a new copy.
  Copy& AddCopy(MemoryRange& range);
  void AddInput(MemoryRange& range);
  const Copy* Containing(uint64_t address) const;
  void Upload(uint64_t begin, uint64_t end);
  void WaitAndClear();

  const Ref<Stream> stream_;
  StreamQueue& queue_;
  std::pmr::unsynchronized_pool_resource nodes_;
  std::pmr::map<uint64_t, Copy> copies_{&nodes_};  // By the address on the host.
  // The runs of results that have not been uploaded, each from its end to its beginning.
  std::pmr::map<uint64_t, uint64_t> written_{&nodes_};
  std::vector<Ref<Fence>> arrivals_;
  std::vector<Collective> operations_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_STAGING_H_
