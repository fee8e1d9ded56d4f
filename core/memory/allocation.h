// Buffers whose memory comes from an allocator, and the private pools that they may name.
#ifndef POLYDEV_CORE_MEMORY_ALLOCATION_H_
#define POLYDEV_CORE_MEMORY_ALLOCATION_H_

#include <cstdint>
#include "core/base/ref.h"
#include "core/device/device.h"
#include "core/memory/buffer.h"
#include "core/stream/stream.h"
#include "core/validate/handles.h"

namespace polydev::core {

// A private part of a device's allocator. What is released into a pool serves only that pool, until
// the pool itself is released.
class Pool final : public RefCounted, public Quarantined {
 public:
  explicit Pool(Device& device);

  Device& device() const { return device_; }
  uint64_t id() const { return id_; }

 private:
  ~Pool() override;

  Device& device_;
  const uint64_t id_;
};

// Memory that work on `stream`, and Polydev's operations on any stream, may use at once. The pool,
// if there is one, is of the stream's device.
Ref<Buffer> AllocateOnStream(Stream& stream, uint64_t bytes, const Pool* pool);

// Memory that no work uses, so that the host may touch it at once too. If there is a `stream`, all
// that is queued on it until the release counts as a use.
struct IdleMemory {
  Device& device;
  uint64_t bytes;
  uint32_t flags;  // As in polydev_buffer_desc.
  const Pool* pool;
  Stream* stream;
};
Ref<Buffer> AllocateIdle(const IdleMemory& wanted);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_MEMORY_ALLOCATION_H_
