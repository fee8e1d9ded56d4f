#include "core/collective/staging.h"

#include <algorithm>
#include <iterator>

#include "core/base/log.h"
#include "core/base/settings.h"
#include "core/memory/allocation.h"
#include "core/memory/copy.h"

namespace polydev::core {

namespace {

constexpr uint64_t kStagedChunk = uint64_t{1} << 20;

}  // namespace

Staging::Staging(Device& device)
    : stream_(Stream::Create(device, {POLYDEV_PRIORITY_HIGH, Audience::kNobody})),
      queue_(stream_->queue()) {}

Staging::Copy& Staging::AddCopy(MemoryRange& range) {
  const Ref<Buffer> host =
      AllocateIdle({.device = *range.device, .bytes = range.size, .flags = POLYDEV_BUFFER_PINNED});
  host->RecordUse(queue_, Resource::kUntilRelease);
  Copy& copy = copies_.try_emplace(host->range().address, host, range, kNoInput).first->second;
  range = host->range();
  return copy;
}

void Staging::AddInput(MemoryRange& range) {
  Copy& copy = AddCopy(range);
  copy.first_arrival = arrivals_.size();
  for (uint64_t done = 0; done < copy.device.size; done += kStagedChunk) {
    const uint64_t size = std::min(kStagedChunk, copy.device.size - done);
    DirectCopy download(copy.host->Part(done, size, ""),
                        {copy.device.device, copy.device.address + done, size});
    queue_.Submit(download, {});
    arrivals_.push_back(queue_.Mark(0));
  }
}

std::span<const Collective> Staging::Begin(std::span<const Collective> operations) {
  queue_.device().RequireUsable();
  operations_.assign(operations.begin(), operations.end());
  for (Collective& operation : operations_) {
    const bool in_place =
        Overlap(operation.input, operation.output) && operation.input.size == operation.output.size;
    if (IsNeeded(operation.output) && !in_place) AddCopy(operation.output);
    if (!IsNeeded(operation.input)) continue;
    AddInput(operation.input);
    if (in_place) operation.output = operation.input;
  }
  return operations_;
}

const Staging::Copy* Staging::Containing(uint64_t address) const {
  const auto next = copies_.upper_bound(address);
  if (next == copies_.begin()) return nullptr;
  const auto& [begin, copy] = *std::prev(next);
  return address - begin < copy.device.size ? &copy : nullptr;
}

void Staging::AwaitInput(const std::byte* part, size_t size) {
  const uint64_t last = reinterpret_cast<uint64_t>(part) + size - 1;
  const Copy* copy = size != 0 ? Containing(last) : nullptr;
  if (copy == nullptr || copy->first_arrival == kNoInput) return;
  Fence& arrival =
      *arrivals_[copy->first_arrival + (last - copy->host->range().address) / kStagedChunk];
  const Deadline deadline(GetSettings().timeout_ns);
  if (!arrival.WaitOnHost(deadline))
    queue_.device().Fail(POLYDEV_TIMED_OUT, "a copy did not end within ", deadline.Describe());
  arrival.ThrowFailure();
}

void Staging::Upload(uint64_t begin, uint64_t end) {
  const Copy& copy = *Containing(begin);
  DirectCopy upload(
      {copy.device.device, copy.device.address + begin - copy.host->range().address, end - begin},
      {nullptr, begin, end - begin});
  queue_.Submit(upload, {});
}

void Staging::NoteOutput(const std::byte* part, size_t size) {
  auto begin = reinterpret_cast<uint64_t>(part);
  const uint64_t end = begin + size;
  const Copy* copy = size != 0 ? Containing(begin) : nullptr;
  if (copy == nullptr) return;
  // A run that ends where this copy begins belongs to the copy before it.
  if (begin != copy->host->range().address) {
    if (const auto run = written_.find(begin); run != written_.end()) {
      begin = run->second;
      written_.erase(run);
    }
  }
  if (end - begin >= kStagedChunk || !written_.emplace(end, begin).second) Upload(begin, end);
}

void Staging::WaitAndClear() {
  const StreamQueue::Outcome outcome = queue_.WaitOnHost(Deadline(GetSettings().timeout_ns));
  written_.clear();
  arrivals_.clear();
  copies_.clear();
  queue_.Report(outcome);
}

void Staging::Finish() {
  for (const auto& [end, begin] : written_) Upload(begin, end);
  WaitAndClear();
}

void Staging::Abandon() noexcept {
  if (Exiting()) return;
  try {
    WaitAndClear();
  } catch (const std::exception&) {
    LogCurrentError("staging a collective");  // The group has failed, and will stage no more.
  }
}

}  // namespace polydev::core
