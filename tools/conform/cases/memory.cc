// Allocating.
#include <algorithm>
#include <map>

#include "tools/conform/cases.h"
#include "tools/conform/host_resources.h"

namespace polydev::conform {
namespace {

using std::to_string;

void Aligned(Subject& subject) {
  const Unit& unit = subject.unit();
  std::pair<polydev_address, uint64_t> previous;
  for (const uint64_t size : AwkwardSizes(unit.Modest(4 * kMiB) / 2)) {
    const polydev_address address = unit.Allocate(size);
    Expect(address % std::max<uint64_t>(unit.info.alignment, 1) == 0,
           "a multiple of " + to_string(unit.info.alignment) + " for " + to_string(size) + " bytes",
           Hex(address));
    // The one before stays live, so that this one cannot simply take its place.
    if (previous.first != 0) unit.Free(previous.first, previous.second);
    previous = {address, size};
  }
}

void Disjoint(Subject& subject) {
  const Unit& unit = subject.unit();
  const uint64_t largest = unit.Modest(8 * kMiB) / 32;
  const uint64_t page = std::max<uint64_t>(unit.info.alignment, 1);
  const uint64_t most_live = unit.info.total_memory == 0
                                 ? 64
                                 : std::clamp<uint64_t>(unit.info.total_memory / page / 4, 2, 64);
  std::map<polydev_address, Bytes> live;
  const auto free_one = [&](auto block) {
    ExpectBytes(unit.Read(block->first, block->second.size()), block->second,
                "after other allocations were written");
    unit.Free(block->first, block->second.size());
    live.erase(block);
  };
  for (int round = 0; round < 500; ++round) {
    if (live.size() > subject.Random(most_live))
      free_one(std::next(live.begin(), static_cast<int>(subject.Random(live.size()))));
    const Bytes bytes =
        subject.RandomBytes(1 + subject.Random(subject.Random(4) == 0 ? largest : 600));
    const polydev_address address = unit.Allocate(bytes.size());
    for (const auto& [other, other_bytes] : live) {
      if (address >= other + other_bytes.size() || other >= address + bytes.size()) continue;
      Fail("a range apart from the " + to_string(other_bytes.size()) + " live bytes at " +
               Hex(other),
           to_string(bytes.size()) + " bytes at " + Hex(address));
    }
    unit.Upload(address, bytes);
    live.emplace(address, bytes);
  }
  while (!live.empty()) free_one(live.begin());
}

void ExpectUsable(Subject& subject, const std::string& when) {
  const Bytes bytes = subject.RandomBytes(kKiB);
  ExpectBytes(subject.unit().Read(subject.unit().Place(bytes), bytes.size()), bytes, when);
}

void Absurd(Subject& subject) {
  const Unit& unit = subject.unit();
  for (const uint64_t size : {uint64_t{1} << 62, (uint64_t{1} << 62) + 256, uint64_t{INT64_MAX}}) {
    polydev_address address = 0;
    const polydev_status status = TRY(unit.plugin, mem_alloc, unit.handle, size, &address);
    Expect(status == POLYDEV_OUT_OF_MEMORY, "POLYDEV_OUT_OF_MEMORY for " + Hex(size) + " bytes",
           "it returned " + Explain(status));
  }
  ExpectUsable(subject, "after a refused allocation");
}

// Returns what it got, in parts of `size`.
std::vector<polydev_address> Exhaust(const Unit& unit, uint64_t size) {
  std::vector<polydev_address> got;
  while (got.size() * size <= unit.info.total_memory) {
    polydev_address address = 0;
    const polydev_status status = TRY(unit.plugin, mem_alloc, unit.handle, size, &address);
    if (status == POLYDEV_OUT_OF_MEMORY) return got;
    Expect(status == POLYDEV_OK && address != 0,
           "memory or POLYDEV_OUT_OF_MEMORY, after " + to_string(got.size() * size) + " bytes",
           "it returned " + Explain(status) + " and the address " + Hex(address));
    got.push_back(address);
  }
  Fail("POLYDEV_OUT_OF_MEMORY within the described " + to_string(unit.info.total_memory) + " bytes",
       "it gave out " + to_string(got.size() * size));
}

// The device's memory may well be the host's, which must never be what runs out.
void NeedSmallLimit(const Unit& unit) {
  const uint64_t total = unit.info.total_memory;
  if (unit.plugin.device_class == POLYDEV_CLASS_HOST || total == 0 || total > 2 * kGiB ||
      total > AvailableHostMemory() / 2) {
    Skip("a small memory limit: 2 GiB at most, and half of what the host has free");
  }
}

void Exhaustion(Subject& subject) {
  const Unit& unit = subject.unit();
  NeedSmallLimit(unit);
  const uint64_t size = unit.Modest(unit.info.total_memory);
  size_t first_count = 0;
  for (int round = 0; round < 3; ++round) {
    const std::vector<polydev_address> got = Exhaust(unit, size);
    if (round == 0) first_count = got.size();
    Expect(!got.empty() && got.size() >= first_count,
           "after freeing all, room again for " + to_string(first_count) + " parts of " +
               to_string(size) + " bytes",
           "there is room for " + to_string(got.size()));
    const Bytes bytes = subject.RandomBytes(kKiB);
    unit.Upload(got.back() + size - kKiB, bytes);
    ExpectBytes(unit.Read(got.back() + size - kKiB, kKiB), bytes,
                "in the last allocation of a full device");
    for (const polydev_address address : got) unit.Free(address, size);
  }
}

void Described(Subject& subject) {
  const Unit& unit = subject.unit();
  const uint64_t total = unit.info.total_memory;
  if (total == 0) Skip("a described total_memory");
  // In a wrong unit it would make other cases skip, or keep to small sizes.
  polydev_address address = 0;
  if (total <= 64 * kMiB &&
      TRY(unit.plugin, mem_alloc, unit.handle, 2 * total + kMiB, &address) == POLYDEV_OK) {
    Fail("total_memory is in bytes, and bounds an allocation",
         "it is " + to_string(total) + ", yet " + to_string(2 * total + kMiB) +
             " bytes could be had");
  }
  if (unit.memory_info.size != 0) {
    uint64_t free = 0;
    uint64_t reported = 0;
    MUST(unit.memory_info, query, unit.handle, &free, &reported);
    Expect(reported / 2 <= total && total / 2 <= reported,
           "total_memory is near memory_info's total, " + to_string(reported),
           "it is " + to_string(total));
  }
}

void Largest(Subject& subject) {
  const Unit& unit = subject.unit();
  NeedSmallLimit(unit);
  // The driver may keep a part of the memory for itself.
  const uint64_t size =
      std::min(unit.info.max_allocation != 0 ? unit.info.max_allocation : UINT64_MAX,
               unit.info.total_memory / 2);
  unit.Free(unit.Allocate(size), size);
}

void HostAccessible(Subject& subject) {
  const Unit& unit = subject.unit();
  if ((unit.info.flags & POLYDEV_DEVICE_HOST_ACCESSIBLE) == 0)
    Skip("the flag POLYDEV_DEVICE_HOST_ACCESSIBLE");
  const Bytes bytes = subject.RandomBytes(10 * kKiB);
  const polydev_address address = unit.Place(bytes);
  const std::span memory(reinterpret_cast<uint8_t*>(address), bytes.size());
  ExpectBytes(memory, bytes, "read through the address");
  std::ranges::copy(Opposite(bytes), memory.begin());
  ExpectBytes(unit.Read(address, bytes.size()), Opposite(bytes),
              "after writing through the address");
}

void MemoryInfo(Subject& subject) {
  const Unit& unit = subject.unit();
  NEED(unit, memory_info);
  uint64_t total = 0;
  const auto query = [&] {
    uint64_t free = UINT64_MAX;
    MUST(unit.memory_info, query, unit.handle, &free, &total);
    Expect(total != 0 && free <= total, "a total, and no more than that free",
           to_string(free) + " of " + to_string(total));
    return free;
  };
  query();
  if (unit.plugin.device_class == POLYDEV_CLASS_HOST) return;  // The host commits memory lazily.
  const uint64_t size = unit.Modest(256 * kMiB);
  for (int attempt = 0; attempt < 5;
       ++attempt) {  // Another process may be freeing memory just now.
    const uint64_t before = query();
    unit.Allocate(size);
    if (query() + size / 2 <= before) return;
  }
  Fail("the free bytes fall when " + to_string(size) + " are allocated",
       "they stay at " + to_string(query()));
}

constexpr Case kCases[] = {
    {"alloc.aligned", "mem_alloc", "Every allocation has the described alignment.", Aligned},
    {"alloc.described", "device_describe", "total_memory is the device's memory, in bytes.",
     Described},
    {"alloc.largest", "mem_alloc",
     "An empty device can give half its memory at once, up to max_allocation.", Largest},
    {"alloc.disjoint", "mem_alloc", "Live allocations share no address and no memory.", Disjoint},
    {"alloc.absurd", "mem_alloc", "A size that no device has is out of memory.", Absurd},
    {"alloc.exhaustion", "mem_alloc", "A full device is out of memory, stays usable, and recovers.",
     Exhaustion},
    {"alloc.host_accessible", "device_describe", "With the flag, addresses are host pointers.",
     HostAccessible},
    {"memory_info.follows", "query", "The free bytes follow what is allocated.", MemoryInfo},
};

}  // namespace

std::span<const Case> MemoryCases() { return kCases; }

}  // namespace polydev::conform
