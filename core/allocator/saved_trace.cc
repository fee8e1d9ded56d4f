#include "core/allocator/saved_trace.h"

#include <algorithm>
#include "core/allocator/statistics.h"
#include "core/base/whole_file.h"

namespace polydev::core {
namespace {

constexpr int kFormatVersion = 1;

std::string Line(const polydev_memory_record& record) {
  return Concat(record.kind == POLYDEV_MEMORY_ALLOCATE ? Concat("a ", record.id, " ", record.bytes)
                                                       : Concat("f ", record.id),
                " ", record.stream, " ", record.time_ns, " ", record.allocated, " ",
                record.reserved, "\n");
}

// What was live before the first record, so that the trace frees only what it has allocated, and
// reaches the same peak. The buffers that it never frees are one block, with the id 0.
std::string Prologue(const Ledger::Records& records, uint64_t alignment) {
  if (records.empty()) return "";
  const polydev_memory_record& first = records.front();
  const uint64_t first_size = RoundUp(first.bytes, alignment);
  uint64_t unexplained = first.kind == POLYDEV_MEMORY_ALLOCATE ? first.allocated - first_size
                                                               : first.allocated + first_size;
  std::string text;
  uint64_t first_recorded_id = UINT64_MAX;  // Ids count up.
  for (const polydev_memory_record& record : records) {
    if (record.kind == POLYDEV_MEMORY_ALLOCATE) {
      first_recorded_id = std::min(first_recorded_id, record.id);
    } else if (record.id < first_recorded_id) {
      text += Concat("a ", record.id, " ", record.bytes, " ", record.stream, "\n");
      unexplained -= RoundUp(record.bytes, alignment);
    }
  }
  if (unexplained != 0) text = Concat("a 0 ", unexplained, "\n", text);
  return text.empty() ? "" : "# Live before the first record:\n" + text + "# Recorded:\n";
}

}  // namespace

void SaveTrace(Device& device, const std::string& path) {
  const Ledger::Records records = ReadRecords(device);
  WholeFile file(path);
  file.Write(
      Concat("# polydev-trace ", kFormatVersion, "\n# Of ", device.Label(),
             ". A line is 'a ID BYTES' or 'f ID', then STREAM TIME_NS ALLOCATED RESERVED.\n"));
  file.Write(Prologue(records, Allocator::Of(device).arena().alignment));
  for (const polydev_memory_record& record : records) file.Write(Line(record));
  file.Commit();
}

}  // namespace polydev::core
