// The allocator's statistics and records.

#include "python/bindings/module.h"

namespace polydev::python {

void BindMemory(nb::module_& module) {
  const auto count = [&](const char* name, uint64_t polydev_memory_stats::* member,
                         const char* doc) {
    module.def(
        name,
        [member](const DeviceLike& device) { return Allocator(Resolve(device)).stats().*member; },
        "device"_a = nb::none(), doc);
  };
  count("memory_allocated", &polydev_memory_stats::allocated,
        "The bytes in a device's live tensors.");
  count("memory_reserved", &polydev_memory_stats::reserved,
        "The bytes taken from a device's driver.");
  count("max_memory_allocated", &polydev_memory_stats::peak_allocated,
        "The peak of memory_allocated.");
  count("max_memory_reserved", &polydev_memory_stats::peak_reserved,
        "The peak of memory_reserved.");

  const auto act = [&](const char* name, auto body, const char* doc) {
    module.def(
        name,
        [body](const DeviceLike& device) {
          return Unlocked(
              [&body, allocator = Allocator(Resolve(device))] { return body(allocator); });
        },
        "device"_a = nb::none(), doc);
  };
  act(
      "reset_max_memory_allocated", [](Allocator of) { of.ResetPeaks(POLYDEV_PEAK_ALLOCATED); },
      "Sets that peak to the present value.");
  act(
      "reset_max_memory_reserved", [](Allocator of) { of.ResetPeaks(POLYDEV_PEAK_RESERVED); },
      "Sets that peak to the present value.");
  act(
      "empty_cache", [](Allocator of) { of.EmptyCache(); },
      "Gives cached memory back to the driver, once the work that uses it has ended.");
  act(
      "vmm_compact", [](Allocator of) { return of.Compact(); },
      "Gathers the free pages into one block, and returns the bytes that it remapped.");
  act("summary", [](Allocator of) { return of.Summary(); }, "");

  module.def("swap_recording", [](const Place& place, bool on) {
    const Allocator allocator(place.device);
    const bool before = (allocator.stats().flags & POLYDEV_MEMORY_RECORDING) != 0;
    on ? allocator.StartRecording(1'000'000, POLYDEV_RECORDING_RESUME) : allocator.StopRecording();
    return before;
  });
  module.def(
      "records",
      [](const Place& place) {
        std::vector<std::array<uint64_t, 6>> rows;
        for (const polydev_memory_record& record : Allocator(place.device).records())
          rows.push_back({record.time_ns, record.kind, record.bytes, record.stream,
                          record.allocated, record.reserved});
        return nb::bytes(rows.data(), rows.size() * sizeof rows[0]);
      },
      "Six uint64 for each: time_ns, 1 for a free, bytes, stream, allocated and reserved.");
}

}  // namespace polydev::python
