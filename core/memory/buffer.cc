#include "core/memory/buffer.h"

namespace polydev::core {

Buffer& Buffer::RawMemory(Device& device) {
  struct Raw {
    explicit Raw(Device& owner) : buffer(Ref<Buffer>::Adopt(new Buffer(owner, false, UINT64_MAX))) {
      buffer->range_.resource = nullptr;
    }
    Ref<Buffer> buffer;
  };
  static constinit PerDevice<Raw> raw;
  device.Open();
  return *raw.Get(device).buffer;
}

Ref<Buffer> Buffer::View(uint64_t offset, uint64_t bytes) {
  const Range part = Part(offset, bytes, "the view");
  auto view = Ref<Buffer>::Adopt(new Buffer(device_, pinned_, bytes));
  view->range_ = part;
  view->viewed_ = Ref<RefCounted>(part.resource);  // Its owner, so that views form no chain.
  return view;
}

void Buffer::FailBounds(uint64_t offset, uint64_t bytes, const char* what) const {
  device_.Fail(POLYDEV_INVALID_ARGUMENT, what, " is out of bounds: ", Count(bytes, "byte"),
               " at offset ", offset, ", in a buffer of ", Count(range_.size, "byte"));
}

void FailAddress(uint64_t address, uint64_t bytes, const char* what) {
  if (address == 0) Fail(POLYDEV_INVALID_ARGUMENT, what, " is a NULL pointer");
  Fail(POLYDEV_INVALID_ARGUMENT, what, " is out of bounds: ", Count(bytes, "byte"), " at ",
       FormatHex(address), " pass the end of the address space");
}

}  // namespace polydev::core
