#include "core/memory/buffer.h"

namespace polydev::core {

Buffer& Buffer::RawMemory(Device& device) {
  struct Raw {
    explicit Raw(Device& owner) : buffer(Ref<Buffer>::Adopt(new Buffer(owner, 0, 0, UINT64_MAX))) {
      buffer->range_.resource = nullptr;
    }
    Ref<Buffer> buffer;
  };
  static constinit PerDevice<Raw> raw;
  device.Open();
  return *raw.Get(device).buffer;
}

Ref<Buffer> Buffer::Empty(Device& device, uint32_t flags) {
  return Ref<Buffer>::Adopt(new Buffer(device, flags, 0, 0));
}

class Buffer::ViewOf final : public Buffer {
 public:
  ViewOf(const Buffer& whole, const MemoryRange& part)
      : Buffer(whole.device_, whole.flags_, part.address, part.size), owner_(part.resource) {
    range_.resource = part.resource;
  }

 private:
  const Ref<RefCounted> owner_;  // Not the buffer that was viewed, so that views form no chain.
};

Ref<Buffer> Buffer::View(uint64_t offset, uint64_t bytes) {
  return MakeRef<ViewOf>(*this, Part(offset, bytes, "the view"));
}

MemoryRange Buffer::Part(uint64_t offset, uint64_t bytes, const char* what) const {
  if (!Contains(offset, bytes)) {
    device_.Fail(POLYDEV_INVALID_ARGUMENT, what, " is out of bounds: ", Count(bytes, "byte"),
                 " at offset ", offset, ", in a buffer of ", Count(range_.size, "byte"));
  }
  return {range_.device, range_.address + offset, bytes, range_.resource};
}

MemoryRange Locate(Pointer pointer, uint64_t bytes, const char* what) {
  MemoryRange range = {nullptr, pointer.offset, bytes, nullptr};
  if (pointer.buffer != nullptr) {
    pointer.buffer->device().RequireUsable();
    range = pointer.buffer->Part(pointer.offset, bytes, what);
  }
  if (range.address == 0 && bytes != 0) Fail(POLYDEV_INVALID_ARGUMENT, what, " is a NULL pointer");
  if (range.address + bytes < bytes) {
    Fail(POLYDEV_INVALID_ARGUMENT, what, " is out of bounds: ", Count(bytes, "byte"), " at ",
         FormatHex(range.address), " pass the end of the address space");
  }
  return range;
}

}  // namespace polydev::core
