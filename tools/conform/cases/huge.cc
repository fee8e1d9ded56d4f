// Sizes and offsets beyond 4 GiB. Only a few windows are checked, and a source is left untouched
// elsewhere, so each case commits 4 GiB at most.
#include <sys/mman.h>
#include <algorithm>
#include <array>

#include "tools/conform/cases.h"
#include "tools/conform/host_resources.h"

namespace polydev::conform {
namespace {

using std::to_string;

constexpr uint64_t kSize = 4 * kGiB + kMiB;
constexpr uint64_t kWindow = 4 * kKiB;
// The second and the last are 2^32 apart, so an offset that is cut to 32 bits shows.
constexpr std::array<uint64_t, 5> kWindows = {0, kMiB - kWindow, 2 * kGiB - kWindow / 2,
                                              4 * kGiB - kWindow / 2, kSize - kWindow};

// The device's memory may be the host's, so the host needs the room in any case.
polydev_address AllocateHuge(const Unit& unit) {
  if (unit.info.max_allocation != 0 && unit.info.max_allocation < kSize)
    Skip("room for an allocation beyond 4 GiB");
  if (unit.info.total_memory != 0 && unit.info.total_memory < kSize)
    Skip("room for an allocation beyond 4 GiB");
  if (AvailableHostMemory() < 2 * kSize + kGiB) Skip("9 GiB of free memory on the host");
  polydev_address address = 0;
  const polydev_status status = TRY(unit.plugin, mem_alloc, unit.handle, kSize, &address);
  if (status == POLYDEV_OUT_OF_MEMORY) Skip("room for an allocation beyond 4 GiB");
  RequireOk("mem_alloc", status);
  return address;
}

std::span<uint8_t> MapHuge() {
  void* memory = mmap(nullptr, kSize, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) Skip("4 GiB of address space on the host");
  madvise(memory, kSize, MADV_HUGEPAGE);
  return {static_cast<uint8_t*>(memory), kSize};
}

// The contents of all windows, one after the other.
Bytes RandomMarks(Subject& subject) { return subject.RandomBytes(kWindows.size() * kWindow); }

template <class Visit>
void EachWindow(const Bytes& marks, const Visit& visit) {
  for (size_t i = 0; i < kWindows.size(); ++i)
    visit(kWindows.at(i), std::span(marks).subspan(i * kWindow, kWindow));
}

polydev_address Marked(const Unit& unit, const Bytes& marks) {
  const polydev_address address = AllocateHuge(unit);
  EachWindow(marks, [&](uint64_t offset, auto mark) { unit.Upload(address + offset, mark); });
  return address;
}

std::span<uint8_t> MarkedOnHost(const Bytes& marks) {
  const std::span<uint8_t> host = MapHuge();
  EachWindow(marks, [&](uint64_t offset, auto mark) { std::ranges::copy(mark, &host[offset]); });
  return host;
}

std::string At(const std::string& done, uint64_t offset) {
  return "after " + done + " " + to_string(kSize) + " bytes, from offset " + Hex(offset);
}

void ExpectMarks(const Unit& unit, polydev_address address, const Bytes& marks,
                 const std::string& done) {
  EachWindow(marks, [&](uint64_t offset, auto mark) {
    ExpectBytes(unit.Read(address + offset, kWindow), mark, At(done, offset));
  });
}

void Offsets(Subject& subject) {
  const Bytes marks = RandomMarks(subject);
  ExpectMarks(subject.unit(), Marked(subject.unit(), marks), marks,
              "writing all over an allocation of");
}

void Upload(Subject& subject) {
  const Unit& unit = subject.unit();
  const Bytes marks = RandomMarks(subject);
  const polydev_address address = Marked(unit, Opposite(marks));
  unit.Upload(address, MarkedOnHost(marks));
  ExpectMarks(unit, address, marks, "uploading");
}

void Download(Subject& subject) {
  const Bytes marks = RandomMarks(subject);
  const polydev_address address = Marked(subject.unit(), marks);
  const std::span<uint8_t> host = MarkedOnHost(Opposite(marks));
  subject.unit().Download(host, address);
  EachWindow(marks, [&](uint64_t offset, auto mark) {
    ExpectBytes(host.subspan(offset, kWindow), mark, At("downloading", offset));
  });
}

void Within(Subject& subject) {
  const Unit& unit = subject.unit();
  const Bytes marks = RandomMarks(subject);
  const polydev_address from = Marked(unit, marks);
  const polydev_address to = Marked(unit, Opposite(marks));
  unit.Move(to, from, kSize);
  ExpectMarks(unit, to, marks, "copying");
}

void Fill(Subject& subject) {
  const Unit& unit = subject.unit();
  NEED(unit, fill);
  const Bytes marks(kWindows.size() * kWindow, 0x5a);
  const polydev_address address = Marked(unit, Opposite(marks));
  const uint32_t narrowest = unit.NarrowestPattern();
  MUST(unit.fill, fill, unit.handle, nullptr, address, kSize, marks.data(), narrowest, 0);
  ExpectMarks(unit, address, marks, "filling");
}

constexpr Case kCases[] = {
    {"huge.offsets", "copy", "An allocation is flat beyond 4 GiB.", Offsets},
    {"huge.upload", "copy", "An upload's size has 64 bits.", Upload},
    {"huge.download", "copy", "A download's size has 64 bits.", Download},
    {"huge.within", "copy", "The size of a copy on the device has 64 bits.", Within},
    {"huge.fill", "fill", "A fill's size has 64 bits.", Fill},
};

}  // namespace

std::span<const Case> HugeCases() { return kCases; }

}  // namespace polydev::conform
