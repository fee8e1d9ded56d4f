// Copies between any two memories, by the most direct route that the plugins offer.
#ifndef POLYDEV_CORE_MEMORY_COPY_H_
#define POLYDEV_CORE_MEMORY_COPY_H_

#include <array>
#include <cstdint>

#include "core/memory/buffer.h"
#include "core/stream/current.h"
#include "core/stream/stream.h"

namespace polydev::core {

// A copy that one call of a device's `copy` hook makes.
class DirectCopy final : public PlainOperation<DirectCopy> {
 public:
  // Each side must be on the device or on the host. Only the host copies from host to host.
  static bool Suits(const Device& device, const MemoryRange& to, const MemoryRange& from) {
    if (to.device == &device) return from.device == &device || from.device == nullptr;
    return to.device == nullptr &&
           (from.device == &device || (from.device == nullptr && device.is_host()));
  }

  DirectCopy(const MemoryRange& to, const MemoryRange& from)
      : to_(to.address), from_(from.address), bytes_(from.size) {
    if (to.device != from.device)
      flags_ = from.device == nullptr ? POLYDEV_COPY_FROM_HOST : POLYDEV_COPY_TO_HOST;
  }

  const char* name() const override { return "copy"; }
  void Run(Executor& executor) override { RunOn(executor.device(), executor.handle()); }

  void RunOn(Device& device, polydev_plugin_stream* stream) const {
    device.Check(device.hooks().copy(device.handle(), stream, to_, from_, bytes_, flags_), "copy");
  }

 private:
  uint64_t to_;
  uint64_t from_;
  uint64_t bytes_;
  uint32_t flags_ = 0;
};

inline std::array<Access, 2> CopyAccesses(const MemoryRange& to, const MemoryRange& from) {
  return {{{to, POLYDEV_ARG_WRITE}, {from, POLYDEV_ARG_READ}}};
}

// See polydev_copy. A null stream is the current one of the device concerned.
void CopyByAnyRoute(Stream* stream, Pointer destination, Pointer source, uint64_t bytes,
                    bool read_now);

// Like CopyByAnyRoute, with the commonest route inlined into the caller. It reports no error
// itself, and its ranges are not const, since either would keep GCC from holding the ranges in
// registers.
[[gnu::always_inline]] inline void Copy(const ThreadState& thread, Stream* stream,
                                        Pointer destination, Pointer source, uint64_t bytes,
                                        bool read_now) {
  MemoryRange to;
  MemoryRange from;
  if (!read_now && bytes != 0 && TryLocate(destination, bytes, to) &&
      TryLocate(source, bytes, from) && !Overlap(to, from)) [[likely]] {
    if (stream == nullptr) {
      Device* device = to.device != nullptr ? to.device : from.device;
      if (device != nullptr) stream = &CurrentStream(*device, thread);
    }
    if (stream != nullptr && DirectCopy::Suits(stream->device(), to, from)) [[likely]] {
      stream->Submit(DirectCopy(to, from), CopyAccesses(to, from));
      return;
    }
  }
  CopyByAnyRoute(stream, destination, source, bytes, read_now);
}

}  // namespace polydev::core

#endif  // POLYDEV_CORE_MEMORY_COPY_H_
