// Pinned copies of the memory that the host cannot reach. They arrive in chunks while the engine
// works on earlier ones, and results go back in chunks too.
#ifndef POLYDEV_CORE_COLLECTIVE_STAGING_H_
#define POLYDEV_CORE_COLLECTIVE_STAGING_H_

#include <deque>
#include <vector>
#include "core/collective/collective.h"
#include "core/memory/buffer.h"
#include "core/stream/stream.h"

namespace polydev::core {

class Staging {
 public:
  // `copier` is a stream of the device that nothing else uses.
  explicit Staging(Stream& copier) : queue_(copier.UsableQueue()) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  // Waits for its copies.
  ~Staging();

  static bool IsNeeded(const Range& range) {
    return range.device != nullptr && !range.device->host_accessible();
  }

  // Returns the operation with all of its memory on the host.
  Collective Add(Collective operation);

  // The engine calls these around each use of a part of that memory.
  void AwaitInput(const std::byte* part, size_t size);
  void NoteOutput(const std::byte* part, size_t size);

  void Finish();

 private:
  struct Copy {
    Ref<Buffer> host;
    Range device;
    std::vector<Ref<Marker>> arrivals;  // For an input, of each chunk.
  };
  struct Part {
    uint64_t address;
    uint64_t size;
  };

  Copy& NewCopy(Range& range);
  Copy* Containing(uint64_t address);
  void Upload(const Part& part);
  static void Await(Marker& marker);

  Queue& queue_;
  std::deque<Copy> copies_;
  std::vector<Part> written_;  // And not yet uploaded.
  bool finished_ = false;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_STAGING_H_
