#include <polydev/allocator.h>
#include "core/allocator/report.h"
#include "core/allocator/saved_trace.h"
#include "core/allocator/statistics.h"
#include "core/api/arguments.h"
#include "core/api/call.h"
#include "core/memory/allocation.h"

using namespace polydev::core;

polydev_status polydev_pool_create(const polydev_pool_desc* desc, polydev_pool** pool) {
  return Call(
      __func__,
      [&] {
        NotNull(pool, "pool");
        const polydev_pool_desc given = ReadOptionalDesc(desc);
        CheckFlags(given.flags);
        *pool = GiveOut(MakeRef<Pool>(DeviceOrCurrent(given.device)));
      },
      pool);
}

void polydev_pool_retain(polydev_pool* pool) { RetainHandle(pool); }
void polydev_pool_release(polydev_pool* pool) { ReleaseHandle(__func__, pool); }

polydev_status polydev_memory_describe(polydev_device* device, polydev_memory_stats* stats) {
  return Call(__func__, [&] {
    WriteInfo(stats, "stats", [&] { return ReadStats(DeviceOrCurrent(device)); });
  });
}

polydev_status polydev_memory_reset_peaks(polydev_device* device, uint32_t flags) {
  return Call(__func__, [&] {
    CheckFlags(flags, POLYDEV_PEAK_ALLOCATED | POLYDEV_PEAK_RESERVED);
    if (flags == 0)
      Fail(POLYDEV_INVALID_ARGUMENT,
           "`flags` names no peak; give POLYDEV_PEAK_ALLOCATED, POLYDEV_PEAK_RESERVED or both");
    ResetPeaks(DeviceOrCurrent(device), flags);
  });
}

polydev_status polydev_memory_empty_cache(polydev_device* device, uint64_t timeout_ns) {
  return Call(__func__, [&] {
    Device& owner = DeviceOrCurrent(device);
    Capture::CheckModes(owner);
    const Deadline deadline(timeout_ns);
    const bool all = Allocator::Of(owner).EmptyCache(deadline);
    return ReadyIf(Allocator::PinnedBy(owner).EmptyCache(deadline) && all);
  });
}

polydev_status polydev_memory_compact(polydev_device* device, uint64_t* moved_bytes) {
  return Call(
      __func__,
      [&] {
        NotNull(moved_bytes, "moved_bytes");
        Device& owner = DeviceOrCurrent(device);
        Capture::CheckModes(owner);
        *moved_bytes = Allocator::Of(owner).Compact();
      },
      moved_bytes);
}

polydev_status polydev_memory_snapshot(polydev_device* device, polydev_block_visitor visit,
                                       void* data) {
  return Call(__func__, [&] {
    NotNull(visit, "visit");
    for (const polydev_memory_block& block : Snapshot(Allocator::Of(DeviceOrCurrent(device))))
      visit(data, &block);
  });
}

polydev_status polydev_memory_summary(polydev_device* device, polydev_text_visitor visit,
                                      void* data) {
  return Call(__func__,
              [&] { NotNull(visit, "visit")(data, Summary(DeviceOrCurrent(device)).c_str()); });
}

polydev_status polydev_memory_set_recording(polydev_device* device, uint64_t most, uint32_t flags) {
  return Call(__func__, [&] {
    CheckFlags(flags, POLYDEV_RECORDING_RESUME);
    SetRecording(DeviceOrCurrent(device), most, flags != 0);
  });
}

polydev_status polydev_memory_records(polydev_device* device, polydev_record_visitor visit,
                                      void* data) {
  return Call(__func__, [&] {
    NotNull(visit, "visit");
    for (const polydev_memory_record& record : ReadRecords(DeviceOrCurrent(device)))
      visit(data, &record);
  });
}

polydev_status polydev_memory_save_trace(polydev_device* device, const char* path) {
  return Call(__func__, [&] { SaveTrace(DeviceOrCurrent(device), NotNull(path, "path")); });
}
