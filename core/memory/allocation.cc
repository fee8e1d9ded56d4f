#include "core/memory/allocation.h"

#include <atomic>
#include <new>
#include "core/allocator/allocator.h"
#include "core/base/log.h"
#include "core/base/settings.h"

namespace polydev::core {
namespace {

constinit std::atomic<uint64_t> last_pool_id = Request::kUncached;

// Checkers must see a released buffer's object go, so under them it has memory of its own.
bool LivesInItsBlock() {
#ifdef __SANITIZE_ADDRESS__
  return false;
#else
  return !Validating();
#endif
}

class BlockBuffer final : public Buffer {
 public:
  [[gnu::always_inline]] static Ref<Buffer> Make(Device& device, uint32_t flags,
                                                 const Request& request) {
    Allocator& allocator =
        (flags & POLYDEV_BUFFER_PINNED) != 0 ? Allocator::PinnedBy(device) : Allocator::Of(device);
    Block& block = allocator.Allocate(request);
    if (!LivesInItsBlock()) [[unlikely]]
      return MakeApart(allocator, block, flags, request.queue);
    static_assert(sizeof(BlockBuffer) <= sizeof block.handle);
    return Ref<Buffer>::Adopt(::new (block.handle)
                                  BlockBuffer(allocator, block, flags, request.queue));
  }

  void OnKept(bool kept) noexcept override { allocator_.NoteKept(block_, kept); }

 private:
  BlockBuffer(Allocator& allocator, Block& block, uint32_t flags, Queue* home)
      : Buffer(allocator.arena().device, flags, block.address, block.requested, home, block.epoch),
        allocator_(allocator),
        block_(block) {}

  [[gnu::noinline]] static Ref<Buffer> MakeApart(Allocator& allocator, Block& block, uint32_t flags,
                                                 Queue* home) {
    try {
      auto buffer = Ref<Buffer>::Adopt(new BlockBuffer(allocator, block, flags, home));
      ObserveAllocation(buffer->range());
      return buffer;
    } catch (const std::bad_alloc&) {
      allocator.Free(block);
      throw;
    }
  }

  void OnHeldBy(Queue& queue, uint64_t epoch) noexcept override {
    allocator_.Hold(block_, queue, epoch);
  }

  void Destroy() noexcept override {
    Allocator& allocator = allocator_;
    Block& block = block_;
    if (static_cast<void*>(this) == block.handle) [[likely]] {
      this->~BlockBuffer();
    } else {
      ObserveFree(range());
      delete this;
    }
    allocator.Free(block);
  }

  Allocator& allocator_;
  Block& block_;
};

uint32_t NumberOf(const Stream* stream) {
  return stream != nullptr ? static_cast<uint32_t>(stream->id().number) : 0;
}

// Null unless the stream captures.
[[gnu::noinline]] Ref<Buffer> AllocateInCapture(Stream& stream, uint64_t bytes) {
  const Ref<Lane> lane = stream.lane();
  if (!lane) return {};
  return BlockBuffer::Make(stream.device(), 0,
                           {bytes, lane.get(), NumberOf(&stream), lane->capture().pool_id()});
}

}  // namespace

Pool::Pool(Device& device) : device_(device), id_(++last_pool_id) { device.RequireUsable(); }

Pool::~Pool() {
  try {
    Allocator::Of(device_).ReleasePool(id_);
  } catch (const std::exception&) {
    LogCurrentError("releasing a pool");
  }
}

Ref<Buffer> AllocateOnStream(Stream& stream, uint64_t bytes, const Pool* pool) {
  Queue& queue = stream.UsableQueue();
  if (bytes == 0) [[unlikely]]
    return Buffer::Empty(stream.device(), 0);
  if (stream.may_capture() && pool == nullptr) [[unlikely]] {
    if (Ref<Buffer> buffer = AllocateInCapture(stream, bytes)) return buffer;
  }
  return BlockBuffer::Make(
      stream.device(), 0,
      {bytes, &queue, NumberOf(&stream), pool != nullptr ? pool->id() : Request::kMain});
}

Ref<Buffer> AllocateIdle(const IdleMemory& wanted) {
  Device& device = wanted.device;
  device.RequireUsable();
  if (wanted.bytes == 0) return Buffer::Empty(device, wanted.flags);
  if ((wanted.flags & POLYDEV_BUFFER_PINNED) == 0 || Has(device.tables().pinned)) device.Open();
  Request request = {
      wanted.bytes, nullptr, NumberOf(wanted.stream),
      (wanted.flags & POLYDEV_BUFFER_UNCACHED) != 0 ? Request::kUncached : Request::kMain};
  if (wanted.pool != nullptr) {
    request.heap = wanted.pool->id();
  } else if (const Ref<Lane> lane = wanted.flags == 0 && wanted.stream != nullptr
                                        ? wanted.stream->lane()
                                        : Ref<Lane>()) {
    request.heap = lane->capture().pool_id();
  }
  Ref<Buffer> buffer = BlockBuffer::Make(device, wanted.flags, request);
  if (wanted.stream != nullptr) wanted.stream->RecordLastingUse(*buffer);
  return buffer;
}

}  // namespace polydev::core
