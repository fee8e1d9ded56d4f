#include "core/random/draw.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include "core/device/current.h"
#include "core/memory/allocation.h"
#include "core/memory/copy.h"
#include "core/random/generate.h"
#include "core/random/generator.h"
#include "core/stream/current.h"

namespace polydev::core {
namespace {

constexpr uint64_t kBlockBytes = sizeof(polydev_drawn);
constexpr uint64_t kOriginBytes = 2 * sizeof(uint64_t);
constexpr uint64_t kStageBytes = uint64_t{4} << 20;

template <class Real, class Bits>
void SetParameters(polydev_draw& draw, bool uniform, double a, double b) {
  const auto fits = [](double number) {
    return std::abs(number) <= std::numeric_limits<Real>::max();
  };
  if (!fits(a) || !fits(b) || (uniform && !fits(b - a)))
    Fail(POLYDEV_INVALID_ARGUMENT,
         "`a`, `b` and their distance must be finite in the values' type");
  const auto first = static_cast<Real>(a);
  const auto second = static_cast<Real>(b);
  if (uniform ? first > second : second < 0)
    Fail(POLYDEV_INVALID_ARGUMENT, uniform ? "the lower bound `a` is above the upper bound `b`"
                                           : "the standard deviation `b` is negative");
  draw.shift = std::bit_cast<Bits>(first);
  draw.scale = std::bit_cast<Bits>(
      uniform ? std::min(second - first, std::numeric_limits<Real>::max()) : second);
  draw.most = std::bit_cast<Bits>(std::nextafter(second, first));  // Rounding could reach `b`.
}

polydev_draw Describe(uint32_t kind, double a, double b) {
  if (kind > POLYDEV_DRAW_NORMAL_F64)
    Fail(POLYDEV_INVALID_ARGUMENT, "the kind is ", kind, "; expected one of POLYDEV_DRAW_*");
  polydev_draw draw = {.size = sizeof draw, .kind = kind};
  if (polydev_draw_width(kind) == 8) {
    SetParameters<double, uint64_t>(draw, kind == POLYDEV_DRAW_UNIFORM_F64, a, b);
  } else if (kind != POLYDEV_DRAW_BITS) {
    SetParameters<float, uint32_t>(draw, kind == POLYDEV_DRAW_UNIFORM_F32, a, b);
  }
  return draw;
}

class NativeDraw final : public PlainOperation<NativeDraw> {
 public:
  NativeDraw(const polydev_draw& draw, const MemoryRange& to)
      : draw_(draw), address_(to.address), count_(to.size / polydev_draw_width(draw.kind)) {}

  const char* name() const override { return "draw"; }
  void Run(Executor& executor) override {
    Device& device = executor.device();
    device.Check(device.tables().random.draw(device.handle(), executor.handle(), address_, count_,
                                             &draw_, 0),
                 "draw");
  }

 private:
  polydev_draw draw_;
  uint64_t address_;
  uint64_t count_;
};

// Generates on the host. Both the values and the draw's origin are in memory that the host reaches.
class HostDraw final : public HostCall {
 public:
  HostDraw(const polydev_draw& draw, const MemoryRange& to) : draw_(draw), to_(to) {}

  polydev_status Invoke() override {
    polydev_draw now = draw_;
    if (draw_.origin != 0) {
      std::array<uint64_t, 2> origin{};
      std::memcpy(origin.data(), HostAddress(draw_.origin), kOriginBytes);
      now.seed = origin[0];
      now.offset += origin[1];
    }
    Generate(now, static_cast<std::byte*>(HostAddress(to_.address)),
             to_.size / polydev_draw_width(draw_.kind));
    return POLYDEV_OK;
  }

 private:
  const polydev_draw draw_;
  const MemoryRange to_;
};

std::array<Access, 2> DrawAccesses(const MemoryRange& to, const MemoryRange& origin) {
  return {{{to, POLYDEV_ARG_WRITE}, {origin, POLYDEV_ARG_READ}}};
}

void DrawOnHost(Stream& stream, polydev_draw draw, const MemoryRange& to,
                const MemoryRange& origin) {
  draw.origin = origin.address;
  stream.Submit(HostCallOperation(MakeRef<HostDraw>(draw, to), "draw"), DrawAccesses(to, origin));
}

// Generates into the pinned buffer `stage`, part by part, and uploads each. The stage's first bytes
// take a copy of the origin.
void DrawThrough(const Buffer* stage, Stream& stream, polydev_draw draw, const MemoryRange& to,
                 const MemoryRange& origin) {
  const auto copy = [&](const MemoryRange& destination, const MemoryRange& source) {
    stream.Submit(DirectCopy(destination, source), CopyAccesses(destination, source));
  };
  const MemoryRange staged_origin =
      origin.size != 0 ? stage->Part(0, kOriginBytes, "") : MemoryRange{};
  if (origin.size != 0) copy(staged_origin, origin);
  if (to.device == nullptr) {
    DrawOnHost(stream, draw, to, staged_origin);
    return;
  }
  const auto draw_part = [&](uint64_t done) {
    const MemoryRange part = stage->Part(kOriginBytes, std::min(kStageBytes, to.size - done), "");
    DrawOnHost(stream, draw, part, staged_origin);
    copy({to.device, to.address + done, part.size, to.resource}, part);
    draw.offset += kStageBytes / kBlockBytes;
  };
  draw_part(0);
  stream.AfterCommit([&] {
    for (uint64_t done = kStageBytes; done < to.size; done += kStageBytes) draw_part(done);
  });
}

void DrawInStages(Stream& stream, const polydev_draw& draw, const MemoryRange& to,
                  const MemoryRange& origin) {
  const uint64_t bytes = kOriginBytes + std::bit_ceil(std::min(to.size, kStageBytes));
  const Ref<CaptureQueue> captured = stream.capture_queue();
  Ref<RefCounted> stage = captured ? captured->TakeStage() : Ref<RefCounted>();
  if (!stage || static_cast<Buffer&>(*stage).range().size < bytes)
    stage =
        AllocateIdle({.device = stream.device(), .bytes = bytes, .flags = POLYDEV_BUFFER_PINNED});
  DrawThrough(static_cast<Buffer*>(stage.get()), stream, draw, to, origin);
  if (captured) captured->KeepStage(std::move(stage));
}

}  // namespace

void Draw(Stream* stream, Pointer destination, uint64_t count, uint32_t kind, double a, double b) {
  polydev_draw draw = Describe(kind, a, b);
  const uint64_t width = polydev_draw_width(kind);
  if (count > UINT64_MAX / width)
    Fail(POLYDEV_INVALID_ARGUMENT, "the size of ", count, " values passes 2^64 bytes");
  const MemoryRange to = Locate(destination, count * width, "the destination");
  if (count == 0) return;
  if (to.address % width != 0)
    Fail(POLYDEV_INVALID_ARGUMENT, "the address ", FormatHex(to.address),
         " must be a multiple of the values' ", width, " bytes");
  if (stream == nullptr)
    stream = &CurrentStream(destination.buffer != nullptr ? destination.buffer->device()
                                                          : CurrentDevice());
  Device& device = stream->device();
  if (to.device != nullptr && to.device != &device)
    to.device->Fail(POLYDEV_INVALID_ARGUMENT, "its memory cannot be filled on a stream of ",
                    device.Label());
  device.RequireUsable();

  const uint64_t blocks = (to.size - 1) / kBlockBytes + 1;
  const Reservation reservation = ReserveBlocks(*stream, blocks);
  draw.seed = reservation.seed;
  draw.offset = reservation.offset;
  const MemoryRange origin = reservation.origin ? reservation.origin->range() : MemoryRange{};
  try {
    if (to.device != nullptr && (device.tables().random.kinds & 1U << kind) != 0) {
      draw.origin = origin.address;
      stream->Submit(NativeDraw(draw, to), DrawAccesses(to, origin));
    } else if (device.host_accessible() || (to.device == nullptr && origin.size == 0)) {
      DrawOnHost(*stream, draw, to, origin);
    } else {
      DrawInStages(*stream, draw, to, origin);
    }
  } catch (const std::exception&) {
    if (!stream->capture_queue()) ReturnBlocks(device, reservation, blocks);
    throw;
  }
}

}  // namespace polydev::core
