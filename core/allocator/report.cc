#include "core/allocator/report.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <vector>
#include "core/allocator/address_limits.h"
#include "core/allocator/statistics.h"
#include "core/stream/capture/capture.h"

namespace polydev::core {
namespace {

struct Shortage {
  uint64_t bytes;
  polydev_memory_stats stats;
  uint64_t pending;    // With the blocks that only their own stream may take.
  uint64_t scattered;  // Free, yet no use to the request.
  uint64_t largest_free;
  std::optional<MemoryInfo> driver;
  bool timed_out;
  bool paging;
};

Shortage Examine(Allocator& allocator, uint64_t bytes, bool timed_out) {
  Shortage shortage = {.bytes = bytes,
                       .stats = ReadStats(allocator),
                       .timed_out = timed_out,
                       .paging = allocator.paging()};
  for (const polydev_memory_block& block : Snapshot(allocator)) {
    if (block.state == POLYDEV_BLOCK_PENDING) shortage.pending += block.bytes;
    if (block.state != POLYDEV_BLOCK_FREE || block.pool != 0) continue;
    shortage.scattered += block.bytes;
    shortage.largest_free = std::max(shortage.largest_free, block.bytes);
  }
  try {
    if (!allocator.arena().pinned) shortage.driver = QueryMemory(allocator.arena().device);
  } catch (const Error& error) {
    if (error.status() == POLYDEV_DEVICE_LOST) throw;
  }
  if (shortage.driver && shortage.driver->total == 0) shortage.driver.reset();
  return shortage;
}

std::string Figures(const Shortage& shortage) {
  const polydev_memory_stats& stats = shortage.stats;
  std::string text = Concat(
      "Requested ", FormatBytes(shortage.bytes), ", allocated ", FormatBytes(stats.allocated),
      ", reserved ", FormatBytes(stats.reserved), ", pending ", FormatBytes(shortage.pending),
      ", held by graphs and pools ", FormatBytes(stats.pooled + stats.kept),
      ", largest free block ", FormatBytes(shortage.largest_free));
  if (shortage.driver)
    text += Concat(", free ", FormatBytes(shortage.driver->free), ", total ",
                   FormatBytes(shortage.driver->total));
  if (stats.limit != 0) text += ", limit " + FormatBytes(stats.limit);
  return text;
}

// Names a limit of the process that is below the memory and may be what refused the request.
std::optional<std::string> UlimitAdvice(const Arena& arena, uint64_t total) {
  if (!arena.pinned && !arena.device.is_host()) return std::nullopt;
  const uint64_t addresses = ProcessLimit(RLIMIT_AS);
  const uint64_t data = ProcessLimit(RLIMIT_DATA);
  if (std::min(addresses, data) >= total) return std::nullopt;
  return Concat("Raise `ulimit ", addresses <= data ? "-v" : "-d", "`, which gives this process ",
                FormatBytes(std::min(addresses, data)));
}

std::vector<std::string> Advice(const Shortage& shortage, const Arena& arena) {
  const polydev_memory_stats& stats = shortage.stats;
  const uint64_t total = shortage.driver ? shortage.driver->total : UINT64_MAX;
  const uint64_t free = shortage.driver ? shortage.driver->free : 0;
  if (shortage.bytes > std::min(total, arena.largest_block)) return {"Ask for less"};

  std::vector<std::string> advice;
  const bool limited =
      stats.limit != 0 && stats.limit < total && stats.reserved + shortage.bytes > stats.limit;
  if (limited) advice.emplace_back("Raise the limit in POLYDEV_ALLOCATOR");
  if (limited && shortage.bytes > stats.limit) return {advice[0] + ", or ask for less"};

  const std::optional<std::string> ulimit = UlimitAdvice(arena, total);
  if (ulimit) advice.push_back(*ulimit);

  if (shortage.timed_out)
    advice.emplace_back(
        "The work that uses the pending memory did not end within POLYDEV_TIMEOUT; see what holds "
        "up its stream");
  if (!FreePermit(arena.device).granted() && shortage.scattered != 0) {
    if (shortage.timed_out)
      return {
          "The cache cannot be given back during a collective or a capture, and one did not end "
          "within POLYDEV_TIMEOUT"};
    if (Capture::AnyUnderWay())
      return {
          "The cache cannot be given back while the driver captures; empty it before the capture"};
  }
  if (stats.pooled + stats.kept != 0)
    advice.emplace_back("Reset the graphs and release the pools that are no longer needed");
  const uint64_t room = limited ? stats.limit - std::min(stats.limit, stats.reserved) : free;
  if (shortage.scattered != 0 && shortage.scattered + room >= shortage.bytes) {
    const bool could_page =
        !arena.pinned && Has(arena.device.tables().virtual_memory) && !shortage.paging;
    advice.push_back(
        Concat(FormatBytes(shortage.scattered), " is free but lies between live buffers",
               could_page ? "; POLYDEV_ALLOCATOR=virtual_memory=on can gather it" : ""));
  }
  // The driver needs a little for itself.
  if (const uint64_t others = total - std::min(total, free + stats.reserved);
      shortage.driver && !limited && !ulimit && others > total / 16) {
    advice.push_back(
        Concat("Other processes or libraries hold ", FormatBytes(others), " of the device"));
  }
  advice.emplace_back(stats.allocated != 0 ? "Release buffers, or ask for less" : "Ask for less");
  return advice;
}

std::string Align(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      text += i == 0 ? row[i] + padding : Concat("  ", padding, row[i]);
    }
    text += '\n';
  }
  return text;
}

std::string TableOfSizeClasses(const std::vector<polydev_memory_block>& blocks) {
  struct Sum {
    uint64_t count = 0;
    uint64_t bytes = 0;
  };
  std::map<uint64_t, std::array<Sum, 3>> classes;  // By their largest size, then by state.
  for (const polydev_memory_block& block : blocks) {
    uint64_t bound = 1024;
    while (bound < block.bytes) bound *= 4;
    for (const uint64_t key : {bound, UINT64_MAX}) {
      Sum& sum = classes[key].at(block.state);
      ++sum.count;
      sum.bytes += block.bytes;
    }
  }
  std::vector<std::vector<std::string>> rows = {
      {"SIZE CLASS", "LIVE", "BYTES", "PENDING", "BYTES", "FREE", "BYTES"}};
  for (const auto& [bound, sums] : classes) {
    rows.push_back({bound == UINT64_MAX ? "all" : "up to " + FormatBytes(bound)});
    for (const uint32_t state : {POLYDEV_BLOCK_LIVE, POLYDEV_BLOCK_PENDING, POLYDEV_BLOCK_FREE}) {
      const Sum& sum = sums.at(state);
      rows.back().insert(rows.back().end(),
                         {Concat(sum.count), sum.count != 0 ? FormatBytes(sum.bytes) : "-"});
    }
  }
  return Align(rows);
}

}  // namespace

void FailOutOfMemory(Allocator& allocator, uint64_t bytes, std::string_view cause, bool timed_out) {
  const Arena& arena = allocator.arena();
  const Shortage shortage = Examine(allocator, bytes, timed_out);
  if (const std::string place = arena.device.Label() + ": "; cause.starts_with(place))
    cause.remove_prefix(place.size());
  arena.device.Fail(POLYDEV_OUT_OF_MEMORY,
                    arena.pinned ? "out of pinned host memory for " : "out of memory for ",
                    FormatBytes(bytes), ": ", cause, ". ", Figures(shortage), ". ",
                    Join(Advice(shortage, arena), ". "));
}

std::string Summary(Device& device) {
  const polydev_memory_stats stats = ReadStats(device);
  std::vector<std::vector<std::string>> rows = {
      {"", "NOW", "PEAK"},
      {"allocated", FormatBytes(stats.allocated), FormatBytes(stats.peak_allocated)},
      {"reserved", FormatBytes(stats.reserved), FormatBytes(stats.peak_reserved)},
      {"held by graphs and pools", FormatBytes(stats.pooled + stats.kept)},
      {"largest cached block", FormatBytes(stats.largest_free)},
      {"pinned, allocated", FormatBytes(stats.pinned_allocated)},
      {"pinned, reserved", FormatBytes(stats.pinned_reserved)},
  };
  if (stats.limit != 0) rows.push_back({"limit", FormatBytes(stats.limit)});
  return Concat("Memory of ", device.Label(), ", cached in ",
                (stats.flags & POLYDEV_MEMORY_VIRTUAL) != 0 ? "pages" : "segments", "\n",
                Align(rows), "\n", TableOfSizeClasses(Snapshot(Allocator::Of(device))));
}

}  // namespace polydev::core
