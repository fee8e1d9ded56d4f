#include "core/memory/copy.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/device/current.h"
#include "core/memory/peer.h"
#include "core/stream/current.h"

namespace polydev::core {
namespace {

constexpr uint64_t kStageBytes = uint64_t{4} << 20;

// The range as `copier` can see it: another device's memory may be ordinary host memory.
Range AsSeenBy(const Device* copier, Range range) {
  if (range.device != nullptr && range.device != copier && range.device->host_accessible())
    range.device = nullptr;
  return range;
}

class PeerCopy final : public PlainOperation<PeerCopy> {
 public:
  PeerCopy(const Range& destination, const Range& source)
      : destination_(destination), source_(source) {}

  const char* name() const override { return "peer copy"; }
  void Run(Queue& queue) override {
    CopyWithPeer(queue.device(), queue.handle(), destination_, source_);
  }

 private:
  Range destination_;
  Range source_;
};

// A copy that the stream's own device cannot make. The host makes it, with blocking hooks.
class StagedCopy final : public PlainOperation<StagedCopy> {
 public:
  StagedCopy(const Range& destination, const Range& source)
      : destination_(destination), source_(source) {}

  const char* name() const override { return "staged copy"; }

  void Run(Queue& queue) override {
    if (!queue.CatchUp()) return;
    const Range to = AsSeenBy(nullptr, destination_);
    const Range from = AsSeenBy(nullptr, source_);
    if (to.device == nullptr || from.device == nullptr || to.device == from.device) {
      CopyNow(to, from);
    } else if (CanReachPeer(*to.device, *from.device)) {
      to.device->RequireUsable();
      CopyWithPeer(*to.device, nullptr, to, from);
    } else {
      Stage(to, from);
    }
  }

 private:
  static void CopyNow(const Range& to, const Range& from) {
    Device* device = to.device != nullptr ? to.device : from.device;
    if (device == nullptr) {
      std::memcpy(HostAddress(to.address), HostAddress(from.address), from.size);
      return;
    }
    device->RequireUsable();
    DirectCopy(to, from).RunOn(*device, nullptr);
  }

  static void Stage(const Range& to, const Range& from) {
    const auto stage = MakeRef<Scratch>(std::min(from.size, kStageBytes));
    for (uint64_t offset = 0; offset < from.size; offset += kStageBytes) {
      if (Exiting()) FailExiting();
      const uint64_t bytes = std::min(from.size - offset, kStageBytes);
      const Range host = {nullptr, stage->range().address, bytes};
      CopyNow(host, {from.device, from.address + offset, bytes});
      CopyNow({to.device, to.address + offset, bytes}, host);
    }
  }

  Range destination_;
  Range source_;
};

void SubmitCopy(Stream& stream, const Range& to, const Range& from) {
  Device& device = stream.device();
  const auto accesses = CopyAccesses(to, from);
  const Range seen_to = AsSeenBy(&device, to);
  const Range seen_from = AsSeenBy(&device, from);
  const bool between_devices =
      to.device != nullptr && from.device != nullptr && to.device != from.device;
  if (between_devices && (to.device == &device || from.device == &device) &&
      CanReachPeer(device, to.device == &device ? *from.device : *to.device)) {
    stream.Submit(PeerCopy(to, from), accesses);
  } else if (DirectCopy::Suits(device, seen_to, seen_from)) {
    stream.Submit(DirectCopy(seen_to, seen_from), accesses);
  } else {
    stream.Submit(StagedCopy(to, from), accesses);
  }
}

void SubmitSnapshot(Stream& stream, const Range& to, const Range& from) {
  if (from.device != nullptr) {
    from.device->Fail(POLYDEV_INVALID_ARGUMENT,
                      "POLYDEV_COPY_READ_NOW needs a source in host memory");
  }
  const auto snapshot = MakeRef<Scratch>(from.size);
  std::memcpy(snapshot->data(), HostAddress(from.address), from.size);
  SubmitCopy(stream, to, snapshot->range());
}

Device& DeviceConcerned(Pointer destination, Pointer source) {
  for (const Buffer* buffer : {destination.buffer, source.buffer}) {
    if (buffer != nullptr && buffer->range().device != nullptr) return buffer->device();
  }
  for (const Buffer* buffer : {destination.buffer, source.buffer}) {
    if (buffer != nullptr) return buffer->device();
  }
  return CurrentDevice();
}

}  // namespace

void CopyByAnyRoute(Stream* stream, Pointer destination, Pointer source, uint64_t bytes,
                    bool read_now) {
  const Range to = Locate(destination, bytes, "the destination");
  const Range from = Locate(source, bytes, "the source");
  if (bytes == 0) return;
  if (stream == nullptr) stream = &CurrentStream(DeviceConcerned(destination, source));
  if (read_now) {
    SubmitSnapshot(*stream, to, from);
  } else if (!Overlap(to, from)) {
    SubmitCopy(*stream, to, from);
  } else if (to.address != from.address) {
    Fail(POLYDEV_INVALID_ARGUMENT, "the destination and the source overlap: ", Count(bytes, "byte"),
         " at ", FormatHex(to.address), " and at ", FormatHex(from.address),
         "; copy through another buffer");
  }
}

}  // namespace polydev::core
