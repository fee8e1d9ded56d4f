#include "core/memory/allocation.h"

#include <atomic>
#include <new>
#include "core/allocator/allocator.h"
#include "core/base/log.h"
#include "core/base/settings.h"

namespace polydev::core {
namespace {

constinit std::atomic<uint64_t> last_pool_id = Request::kUncached;

// Validation and the address sanitizer must see a released buffer's object go, so under them the
// object has memory of its own.
bool LivesInItsBlock() {
#ifdef __SANITIZE_ADDRESS__
  return false;
#else
  return !Validating();
#endif
}

// A buffer of the allocator's memory. Usually the object lives inside the allocator's Block, so
// that a cached allocation takes nothing from the heap.
class BlockBuffer : public Buffer {
 public:
  [[gnu::always_inline]] static Ref<Buffer> Make(Device& device, uint32_t flags,
                                                 const Request& request) {
    Allocator& allocator =
        (flags & POLYDEV_BUFFER_PINNED) != 0 ? Allocator::PinnedBy(device) : Allocator::Of(device);
    Block& block = allocator.Allocate(request);
    if (!LivesInItsBlock()) [[unlikely]]
      return MakeApart<BlockBuffer>(allocator, block, flags, request.queue);
    static_assert(sizeof(BlockBuffer) <= sizeof block.handle);
    return Ref<Buffer>::Adopt(::new (block.handle)
                                  BlockBuffer(allocator, block, flags, request.queue));
  }

  // Puts the object on the heap.
  template <class Kind, class... Args>
  [[gnu::noinline]] static Ref<Buffer> MakeApart(Allocator& allocator, Block& block, Args... args) {
    try {
      Ref<Buffer> buffer = MakeRef<Kind>(allocator, block, args...);
      ObserveAllocation(buffer->range());
      return buffer;
    } catch (const std::bad_alloc&) {
      allocator.Free(block);
      throw;
    }
  }

  BlockBuffer(Allocator& allocator, Block& block, uint32_t flags, Queue* home)
      : Buffer(allocator.arena().device, flags, block.address, block.requested, home, block.epoch),
        allocator_(allocator),
        block_(block) {}

  void OnKept(bool kept) noexcept final { allocator_.NoteKept(block_, kept); }

 protected:
  void OnHeldBy(Queue& queue, uint64_t epoch) noexcept override {
    allocator_.Hold(block_, queue, epoch);
  }

  void Destroy() noexcept override {
    Allocator& allocator = allocator_;
    Block& block = block_;
    if (static_cast<void*>(this) == block.handle) [[likely]] {
      this->BlockBuffer::~BlockBuffer();
    } else {
      ObserveFree(range());
      delete this;
    }
    allocator.Free(block);
  }

 private:
  Allocator& allocator_;
  Block& block_;
};

// A buffer from the pool of a capture, which must know which of its buffers outlast it.
class CapturedBuffer final : public BlockBuffer {
 public:
  static Ref<Buffer> Make(Capture& capture, const Request& request) {
    Allocator& allocator = Allocator::Of(capture.device());
    Ref<Buffer> buffer =
        MakeApart<CapturedBuffer>(allocator, allocator.Allocate(request), request.queue, &capture);
    capture.NoteAllocation(buffer->range());
    return buffer;
  }

  CapturedBuffer(Allocator& allocator, Block& block, Queue* home, Capture* capture)
      : BlockBuffer(allocator, block, 0, home), capture_(capture) {}

  Capture* allocated_in() const override { return capture_.get(); }

 private:
  void OnHeldBy(Queue& queue, uint64_t epoch) noexcept override {
    capture_->NoteRelease(*this);
    BlockBuffer::OnHeldBy(queue, epoch);
  }
  void Destroy() noexcept override {
    capture_->NoteRelease(*this);
    BlockBuffer::Destroy();
  }

  const Ref<Capture> capture_;
};

uint32_t NumberOf(const Stream* stream) {
  return stream != nullptr ? static_cast<uint32_t>(stream->id().number) : 0;
}

// Null unless the stream captures.
[[gnu::noinline]] Ref<Buffer> AllocateInCapture(Stream& stream, uint64_t bytes) {
  const Ref<CaptureQueue> captured = stream.capture_queue();
  if (!captured) return {};
  Capture& capture = captured->capture();
  return CapturedBuffer::Make(capture,
                              {bytes, captured.get(), NumberOf(&stream), capture.pool_id()});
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
  const Ref<CaptureQueue> captured =
      wanted.pool == nullptr && wanted.flags == 0 && wanted.stream != nullptr
          ? wanted.stream->capture_queue()
          : Ref<CaptureQueue>();
  if (wanted.pool != nullptr) request.heap = wanted.pool->id();
  if (captured) request.heap = captured->capture().pool_id();
  Ref<Buffer> buffer = captured ? CapturedBuffer::Make(captured->capture(), request)
                                : BlockBuffer::Make(device, wanted.flags, request);
  if (wanted.stream != nullptr) wanted.stream->RecordLastingUse(*buffer);
  return buffer;
}

}  // namespace polydev::core
