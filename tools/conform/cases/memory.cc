// Allocating and copying, without streams.
#include <algorithm>
#include <cstring>
#include <map>

#include "tools/conform/cases.h"
#include "tools/conform/host_resources.h"

namespace polydev::conform {
namespace {

using std::to_string;

std::vector<uint64_t> AwkwardSizes(uint64_t most) {
  std::vector<uint64_t> sizes;
  for (uint64_t size = 1; size <= 33; ++size) sizes.push_back(size);
  for (uint64_t power = 64; power < most; power *= 2)
    sizes.insert(sizes.end(), {power - 1, power, power + 1});
  return sizes;
}

void Aligned(Subject& subject) {
  const Unit& unit = subject.unit();
  for (const uint64_t size : AwkwardSizes(unit.Modest(4 * kMiB) / 2)) {
    const polydev_address address = unit.Allocate(size);
    Expect(address % std::max<uint64_t>(unit.info.alignment, 1) == 0,
           "a multiple of " + to_string(unit.info.alignment) + " for " + to_string(size) + " bytes",
           Hex(address));
  }
}

void Disjoint(Subject& subject) {
  const Unit& unit = subject.unit();
  const uint64_t largest = unit.Modest(8 * kMiB) / 32;
  std::map<polydev_address, Bytes> live;
  const auto free_one = [&](auto block) {
    ExpectBytes(unit.Read(block->first, block->second.size()), block->second,
                "after other allocations were written");
    unit.Free(block->first, block->second.size());
    live.erase(block);
  };
  for (int round = 0; round < 500; ++round) {
    if (live.size() > subject.Random(64))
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

void Exhaustion(Subject& subject) {
  const Unit& unit = subject.unit();
  const uint64_t total = unit.info.total_memory;
  // The device's memory may well be the host's, which must never be what runs out.
  if (unit.plugin.device_class == POLYDEV_CLASS_HOST || total == 0 || total > 2 * kGiB ||
      total > AvailableHostMemory() / 2) {
    Skip("a small memory limit: 2 GiB at most, and half of what the host has free");
  }
  const uint64_t size = unit.Modest(total);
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

void HostAccessible(Subject& subject) {
  const Unit& unit = subject.unit();
  if ((unit.info.flags & POLYDEV_DEVICE_HOST_ACCESSIBLE) == 0)
    Skip("the flag POLYDEV_DEVICE_HOST_ACCESSIBLE");
  const Bytes bytes = subject.RandomBytes(10 * kKiB);
  const polydev_address address = unit.Place(bytes);
  const std::span memory(reinterpret_cast<uint8_t*>(address),
                         bytes.size());  // NOLINT(performance-no-int-to-ptr)
  ExpectBytes(memory, bytes, "read through the address");
  std::ranges::copy(Opposite(bytes), memory.begin());
  ExpectBytes(unit.Read(address, bytes.size()), Opposite(bytes),
              "after writing through the address");
}

enum class Way : uint8_t { kUpload, kDownload, kWithin };

// Copies between two areas with margins, and checks all of the destination's.
void CheckCopy(Subject& subject, Way way, uint64_t size, uint64_t to_offset, uint64_t from_offset) {
  constexpr uint64_t kMargin = 256;
  const Unit& unit = subject.unit();
  const uint64_t whole =
      (size + 3 * kMargin) / kMargin * kMargin;  // So that setting up is no odd copy.
  const Bytes source = subject.RandomBytes(whole);
  Bytes before = subject.RandomBytes(whole);
  Bytes expected = before;
  for (uint64_t i = 0; i < size; ++i)
    before[to_offset + i] =
        static_cast<uint8_t>(~(expected[to_offset + i] = source[from_offset + i]));

  const polydev_address to = unit.Place(before);
  const polydev_address from = unit.Place(source);
  if (way == Way::kUpload)
    unit.Upload(to + to_offset, std::span(source).subspan(from_offset, size));
  if (way == Way::kWithin) unit.Move(to + to_offset, from + from_offset, size);
  if (way == Way::kDownload)
    unit.Download(std::span(before).subspan(to_offset, size), from + from_offset);
  constexpr const char* kWays[] = {"uploading ", "downloading ", "copying on the device "};
  ExpectBytes(way == Way::kDownload ? before : unit.Read(to, whole), expected,
              std::string("after ") + kWays[static_cast<int>(way)] + to_string(size) +
                  " bytes from offset " + to_string(from_offset) + " to offset " +
                  to_string(to_offset));
  unit.Free(to, whole);
  unit.Free(from, whole);
}

void Sizes(Subject& subject) {
  for (const uint64_t size : AwkwardSizes(subject.unit().Modest(8 * kMiB))) {
    for (const Way way : {Way::kUpload, Way::kDownload, Way::kWithin})
      CheckCopy(subject, way, size, 0, 0);
  }
}

void Alignments(Subject& subject) {
  for (uint64_t round = 0; round < 300; ++round) {
    const uint64_t size = round % 2 == 0 ? 64 : 1 + subject.Random(10 * kKiB);
    CheckCopy(subject, static_cast<Way>(round % 3), size, subject.Random(130), subject.Random(130));
  }
}

void Neighbours(Subject& subject) {
  const Unit& unit = subject.unit();
  Bytes model = subject.RandomBytes(2 * kKiB);
  const polydev_address address = unit.Place(model);
  unit.Move(address + 1001, address + 1, 1000);
  std::memcpy(&model[1001], &model[1], 1000);
  ExpectBytes(unit.Read(address, model.size()), model,
              "after copying to the adjacent range of the same allocation");
}

void Blocking(Subject& subject) {
  const Unit& unit = subject.unit();
  const uint64_t size = unit.Modest(16 * kMiB);
  const std::span<uint8_t> host = unit.HostMemory(size);
  const polydev_address address = unit.Allocate(size);
  for (int round = 0; round < 4; ++round) {
    const Bytes bytes = subject.RandomBytes(size);
    std::ranges::copy(bytes, host.begin());
    unit.Upload(address, host);
    for (uint64_t i = size; i > 0; i -= std::min(i, kKiB))
      host[i - 1] =
          static_cast<uint8_t>(~bytes[i - 1]);  // From the end, which a copy reaches last.
    unit.Download(host, address);
    const uint8_t last = host.back();
    Expect(last == bytes.back(),
           "the last byte is " + Hex(bytes.back()) + " when the download returns",
           "it is " + Hex(last));
    ExpectBytes(host, bytes, "after changing the source once the upload had returned");
  }
}

void UnknownFlags(Subject& subject) {
  const Unit& unit = subject.unit();
  const polydev_address address = unit.Allocate(512);
  const polydev_status status =
      TRY(unit.plugin, copy, unit.handle, nullptr, address, address + 256, 256, uint32_t{1} << 30);
  Expect(status == POLYDEV_UNSUPPORTED || status == POLYDEV_INVALID_ARGUMENT,
         "POLYDEV_UNSUPPORTED for the flags 0x40000000", "it returned " + Explain(status));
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
    {"copy.sizes", "copy", "A copy of any size moves every byte of it, and no other.", Sizes},
    {"copy.alignments", "copy", "Both sides of a copy may have any alignment.", Alignments},
    {"copy.neighbours", "copy", "Both sides may lie in one allocation.", Neighbours},
    {"copy.blocking", "copy", "With a NULL stream, the copy has ended when the hook returns.",
     Blocking},
    {"copy.flags", "copy", "Unknown flags are refused.", UnknownFlags},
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
