// Buffers, views of them, and the callers' positions in them.
#ifndef POLYDEV_CORE_MEMORY_BUFFER_H_
#define POLYDEV_CORE_MEMORY_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include <polydev/memory.h>
#include "core/base/ref.h"
#include "core/device/device.h"
#include "core/stream/observation/observation.h"
#include "core/stream/queue/operation.h"
#include "core/stream/queue/resource.h"
#include "core/validate/handles.h"

namespace polydev::core {

// A range of one device's memory, or of host memory that was made for a device. The subclasses say
// who owns the memory: the allocator, the caller, or the buffer that a view looks into. One that
// owns its memory gives it up when it is destroyed, which is after all queued work that uses it.
class Buffer : public Resource, public Quarantined {
 public:
  // The buffer that spans all of a device's addresses.
  static Buffer& RawMemory(Device& device);

  static Ref<Buffer> Empty(Device& device, uint32_t flags);

  Ref<Buffer> View(uint64_t offset, uint64_t bytes);

  // The device that it was made for. Pinned memory is the host's all the same.
  Device& device() const { return device_; }
  uint32_t flags() const { return flags_; }  // As in polydev_buffer_info.
  bool pinned() const { return (flags_ & POLYDEV_BUFFER_PINNED) != 0; }
  const MemoryRange& range() const { return range_; }

  bool Contains(uint64_t offset, uint64_t bytes) const {
    return offset <= range_.size && bytes <= range_.size - offset;
  }

  // `what` names the part in the error if it is out of bounds.
  MemoryRange Part(uint64_t offset, uint64_t bytes, const char* what) const;

 protected:
  // Resource explains `home` and `inherited_epoch`.
  Buffer(Device& device, uint32_t flags, uint64_t address, uint64_t bytes, Queue* home = nullptr,
         uint64_t inherited_epoch = 0)
      : Resource(home, inherited_epoch),
        flags_(static_cast<uint8_t>(flags)),
        device_(device),
        range_{pinned() || device.is_host() ? nullptr : &device, address, bytes, this} {}

 private:
  class ViewOf;

  const uint8_t flags_;  // First, where it fits into Resource's padding.
  Device& device_;
  MemoryRange range_;
};

// What polydev_pointer is to a caller.
struct Pointer {
  const Buffer* buffer;  // Null for host memory.
  uint64_t offset;
};

// Checks the bounds, and that the memory's device is usable. `what` names it in the error.
MemoryRange Locate(Pointer pointer, uint64_t bytes, const char* what);

// The fast form of Locate, for `bytes` above 0. If it returns false, call Locate for the answer.
[[gnu::always_inline]] inline bool TryLocate(Pointer pointer, uint64_t bytes, MemoryRange& range) {
  range = {nullptr, pointer.offset, bytes, nullptr};
  if (const Buffer* buffer = pointer.buffer) {
    if (!buffer->device().KnownUsable() || !buffer->Contains(pointer.offset, bytes)) [[unlikely]]
      return false;
    range.device = buffer->range().device;
    range.address += buffer->range().address;
    range.resource = buffer->range().resource;
  }
  return range.address - 1 < ~bytes;  // Neither address 0, nor a range that wraps around.
}

inline void* HostAddress(uint64_t address) { return reinterpret_cast<void*>(address); }

// Ordinary host memory that the core needs for the duration of an operation.
class Scratch final : public Resource {
 public:
  explicit Scratch(uint64_t bytes)
      : bytes_(std::make_unique_for_overwrite<std::byte[]>(bytes)), size_(bytes) {
    ObserveAllocation(range());
  }

  std::byte* data() const { return bytes_.get(); }
  MemoryRange range() { return {nullptr, reinterpret_cast<uint64_t>(data()), size_, this}; }

 private:
  ~Scratch() override { ObserveFree(range()); }

  std::unique_ptr<std::byte[]> bytes_;
  uint64_t size_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_MEMORY_BUFFER_H_
