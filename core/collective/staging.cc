#include "core/collective/staging.h"

#include <algorithm>
#include "core/base/log.h"
#include "core/base/settings.h"
#include "core/memory/allocation.h"
#include "core/memory/copy.h"

namespace polydev::core {
namespace {

constexpr uint64_t kChunk = uint64_t{1} << 20;

}  // namespace

Staging::~Staging() {
  if (finished_ || Exiting()) return;
  try {
    queue_.Report(queue_.Await(Deadline(GetSettings().timeout_ns)));
  } catch (const std::exception&) {
    LogCurrentError("staging a collective");
  }
}

Staging::Copy& Staging::NewCopy(Range& range) {
  Copy& copy = copies_.emplace_back(Copy{
      AllocateIdle({.device = *range.device, .bytes = range.size, .flags = POLYDEV_BUFFER_PINNED}),
      range});
  copy.host->RecordUse(queue_, Resource::kUntilRelease);
  range = copy.host->range();
  return copy;
}

Collective Staging::Add(Collective operation) {
  const bool shared =
      Overlap(operation.input, operation.output) && operation.input.size == operation.output.size;
  if (IsNeeded(operation.output) && !shared) NewCopy(operation.output);
  if (!IsNeeded(operation.input)) return operation;
  Copy& copy = NewCopy(operation.input);
  if (shared) operation.output = operation.input;
  for (uint64_t done = 0; done < copy.device.size; done += kChunk) {
    const uint64_t size = std::min(kChunk, copy.device.size - done);
    DirectCopy download(copy.host->Part(done, size, ""),
                        {copy.device.device, copy.device.address + done, size});
    queue_.Enqueue(download);
    copy.arrivals.push_back(queue_.Mark(0));
  }
  return operation;
}

Staging::Copy* Staging::Containing(uint64_t address) {
  const auto found = std::ranges::find_if(copies_, [&](const Copy& copy) {
    return address - copy.host->range().address < copy.device.size;
  });
  return found != copies_.end() ? &*found : nullptr;
}

void Staging::Await(Marker& marker) {
  const Deadline deadline(GetSettings().timeout_ns);
  if (!marker.Wait(deadline))
    marker.device().Fail(POLYDEV_TIMED_OUT, "a copy did not end within ", deadline.Describe());
  marker.ThrowFailure();
}

void Staging::AwaitInput(const std::byte* part, size_t size) {
  const uint64_t last = reinterpret_cast<uint64_t>(part) + size - 1;
  const Copy* copy = size != 0 ? Containing(last) : nullptr;
  if (copy != nullptr && !copy->arrivals.empty())
    Await(*copy->arrivals[(last - copy->host->range().address) / kChunk]);
}

void Staging::Upload(const Part& part) {
  const Copy& copy = *Containing(part.address);
  DirectCopy upload({copy.device.device,
                     copy.device.address + part.address - copy.host->range().address, part.size},
                    {nullptr, part.address, part.size});
  queue_.Enqueue(upload);
}

void Staging::NoteOutput(const std::byte* part, size_t size) {
  const auto address = reinterpret_cast<uint64_t>(part);
  const Copy* copy = size != 0 ? Containing(address) : nullptr;
  if (copy == nullptr) return;
  auto run = std::ranges::find_if(written_, [&](const Part& known) {
    return known.address + known.size == address && Containing(known.address) == copy;
  });
  if (run == written_.end()) run = written_.insert(run, {address, 0});
  run->size += size;
  if (run->size < kChunk) return;
  Upload(*run);
  written_.erase(run);
}

void Staging::Finish() {
  for (const Part& part : written_) Upload(part);
  queue_.Report(queue_.Await(Deadline(GetSettings().timeout_ns)));
  finished_ = true;
}

}  // namespace polydev::core
