#include <polydev/memory.h>

#include "core/api/arguments.h"
#include "core/api/call.h"
#include "core/kernel/arguments.h"
#include "core/memory/allocator.h"
#include "core/memory/copy.h"
#include "core/memory/fill.h"
#include "core/memory/pinned.h"

using namespace polydev::core;

polydev_status polydev_buffer_create(const polydev_buffer_desc* desc, polydev_buffer** buffer) {
  return Call(
      __func__,
      [&] {
        NotNull(buffer, "buffer");
        const polydev_buffer_desc given = ReadDesc(desc);
        CheckFlags(given.flags, POLYDEV_BUFFER_PINNED);
        if ((given.flags & POLYDEV_BUFFER_PINNED) != 0) {
          Device& device = given.device != nullptr ? *FromHandle(given.device) : DeviceForPinning();
          *buffer = GiveOut(MakePinned(device, given.bytes, given.host_memory));
        } else if (given.host_memory != nullptr) {
          Fail(POLYDEV_INVALID_ARGUMENT, "`host_memory` needs the flag POLYDEV_BUFFER_PINNED");
        } else {
          *buffer = GiveOut(Allocate(DeviceOrCurrent(given.device), given.bytes));
        }
      },
      buffer);
}

polydev_status polydev_buffer_view(polydev_buffer* buffer, uint64_t offset, uint64_t bytes,
                                   polydev_buffer** view) {
  return SafeCall(__func__, [&] {
    *NotNull(view, "view") = nullptr;
    *view = GiveOut(Required(buffer, "buffer").View(offset, bytes));
  });
}

void polydev_buffer_retain(polydev_buffer* buffer) { RetainHandle(buffer); }
void polydev_buffer_release(polydev_buffer* buffer) { ReleaseHandle(__func__, buffer); }

polydev_status polydev_buffer_describe(polydev_buffer* buffer, polydev_buffer_info* info) {
  return SafeCall(__func__, [&] {
    WriteInfo(info, "info", [&] {
      const Buffer& described = Required(buffer, "buffer");
      const Range& range = described.range();
      const bool host = range.device == nullptr || range.device->host_accessible();
      return polydev_buffer_info{.flags = described.pinned() ? uint32_t{POLYDEV_BUFFER_PINNED} : 0,
                                 .device = ToHandle(&described.device()),
                                 .bytes = range.size,
                                 .address = range.address,
                                 .host_memory = host ? HostAddress(range.address) : nullptr};
    });
  });
}

polydev_status polydev_device_raw_memory(polydev_device* device, polydev_buffer** raw) {
  return Call(
      __func__,
      [&] {
        NotNull(raw, "raw");
        *raw = GiveOut(Ref<Buffer>(&Buffer::RawMemory(DeviceOrCurrent(device))));
      },
      raw);
}

polydev_status polydev_device_memory(polydev_device* device, uint64_t* free_bytes,
                                     uint64_t* total_bytes) {
  return Call(
      __func__,
      [&] {
        NotNull(free_bytes, "free_bytes");
        NotNull(total_bytes, "total_bytes");
        const MemoryInfo info = QueryMemory(DeviceOrCurrent(device));
        *free_bytes = info.free;
        *total_bytes = info.total;
      },
      free_bytes, total_bytes);
}

polydev_status polydev_copy(polydev_stream* stream, polydev_pointer destination,
                            polydev_pointer source, uint64_t bytes, uint32_t flags) {
  return Call(__func__, [&](const ThreadState& thread) __attribute__((always_inline)) {
    CheckFlags(flags, POLYDEV_COPY_READ_NOW);
    if (Validating()) [[unlikely]]
      CheckHandles(stream, destination.buffer, source.buffer);
    Copy(thread, Unchecked(stream), ToPointer(destination), ToPointer(source), bytes,
         (flags & POLYDEV_COPY_READ_NOW) != 0);
  });
}

polydev_status polydev_fill(polydev_stream* stream, polydev_pointer destination, uint64_t bytes,
                            const void* pattern, uint32_t pattern_size, uint32_t flags) {
  return Call(__func__, [&] {
    CheckFlags(flags);
    if (Validating()) CheckHandles(destination.buffer);
    Fill(FromHandle(stream), ToPointer(destination), bytes,
         Array(static_cast<const std::byte*>(pattern), pattern_size, "pattern"));
  });
}
