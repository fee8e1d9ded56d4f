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

// The `copy` hook's flags for two ranges that are each on the hook's device or on the host.
uint32_t Direction(const Range& destination, const Range& source) {
  if (destination.device == source.device) return 0;
  return source.device == nullptr ? POLYDEV_COPY_FROM_HOST : POLYDEV_COPY_TO_HOST;
}

// The range as `copier` can see it: another device's memory may be ordinary host memory.
Range AsSeenBy(const Device* copier, Range range) {
  if (range.device != nullptr && range.device != copier && range.device->host_accessible())
    range.device = nullptr;
  return range;
}

class DirectCopy final : public PlainOperation<DirectCopy> {
 public:
  DirectCopy(const Range& destination, const Range& source)
      : destination_(destination.address),
        source_(source.address),
        bytes_(source.size),
        direction_(Direction(destination, source)) {}

  const char* name() const override { return "copy"; }
  void Run(Queue& queue) override { RunOn(queue.device(), queue.handle()); }

  void RunOn(Device& device, polydev_plugin_stream* stream) const {
    device.Check(
        device.hooks().copy(device.handle(), stream, destination_, source_, bytes_, direction_),
        "copy");
  }

 private:
  uint64_t destination_;
  uint64_t source_;
  uint64_t bytes_;
  uint32_t direction_;
};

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

// What is to be written, then what is to be read.
using Sides = std::array<Access, 2>;

template <class Route>
void Submit(Stream& stream, const Sides& sides, const Range& destination, const Range& source) {
  Route operation(destination, source);
  stream.Submit(operation, sides);
}

// Whether the device's `copy` hook takes these two. Only the host copies from host to host.
bool IsDirect(const Device& device, const Range& to, const Range& from) {
  if (to.device == &device) return from.device == &device || from.device == nullptr;
  return to.device == nullptr &&
         (from.device == &device || (from.device == nullptr && device.is_host()));
}

[[gnu::noinline]] void SubmitIndirect(Stream& stream, const Sides& sides) {
  Device& device = stream.device();
  const Range& to = sides[0].range;
  const Range& from = sides[1].range;
  Device* other = to.device == &device ? from.device : to.device;
  if ((to.device == &device || from.device == &device) && CanReachPeer(device, *other)) {
    Submit<PeerCopy>(stream, sides, to, from);
  } else if (IsDirect(device, AsSeenBy(&device, to), AsSeenBy(&device, from))) {
    Submit<DirectCopy>(stream, sides, AsSeenBy(&device, to), AsSeenBy(&device, from));
  } else {
    Submit<StagedCopy>(stream, sides, to, from);
  }
}

inline void SubmitCopy(Stream& stream, const Sides& sides) {
  if (IsDirect(stream.device(), sides[0].range, sides[1].range)) [[likely]] {
    Submit<DirectCopy>(stream, sides, sides[0].range, sides[1].range);
  } else {
    SubmitIndirect(stream, sides);
  }
}

[[gnu::noinline]] void SubmitSnapshot(Stream& stream, Sides sides) {
  Range& source = sides[1].range;
  if (source.device != nullptr) {
    source.device->Fail(POLYDEV_INVALID_ARGUMENT,
                        "POLYDEV_COPY_READ_NOW needs a source in host memory");
  }
  const auto snapshot = MakeRef<Scratch>(source.size);
  std::memcpy(snapshot->data(), HostAddress(source.address), source.size);
  source = snapshot->range();
  SubmitCopy(stream, sides);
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

void Copy(Stream* stream, Pointer destination, Pointer source, uint64_t bytes, bool read_now) {
  const Sides sides = {{{Locate(destination, bytes, "the destination"), POLYDEV_ARG_WRITE},
                        {Locate(source, bytes, "the source"), POLYDEV_ARG_READ}}};
  const Range& to = sides[0].range;
  const Range& from = sides[1].range;
  if (bytes == 0) return;
  if (stream == nullptr) stream = &CurrentStream(DeviceConcerned(destination, source));
  if (read_now) [[unlikely]] {
    SubmitSnapshot(*stream, sides);
  } else if (to.device != from.device || to.address >= from.address + bytes ||
             from.address >= to.address + bytes) [[likely]] {
    SubmitCopy(*stream, sides);
  } else if (to.address != from.address) {
    Fail(POLYDEV_INVALID_ARGUMENT, "the destination and the source overlap: ", Count(bytes, "byte"),
         " at ", FormatHex(to.address), " and at ", FormatHex(from.address),
         "; copy through another buffer");
  }
}

}  // namespace polydev::core
