// Random numbers.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include "tools/conform/cases.h"
#include "tools/conform/streams.h"

namespace polydev::conform {
namespace {

polydev_draw DrawOf(Subject& subject, uint32_t kind) {
  // The counter's low half wraps around.
  polydev_draw draw = {.size = sizeof draw,
                       .kind = kind,
                       .seed = subject.Random(UINT64_MAX),
                       .offset = (subject.Random(1000) << 32) - 3};
  const bool wide = polydev_draw_width(kind) == 8;
  const auto bits = [&](double number) -> uint64_t {
    return wide ? std::bit_cast<uint64_t>(number)
                : std::bit_cast<uint32_t>(static_cast<float>(number));
  };
  draw.shift = bits(-0.3);
  draw.scale = bits(1.7);
  draw.most = bits(1.3);
  return draw;
}

Bytes Expected(const polydev_draw& draw, uint64_t size) {
  Bytes bytes(size);
  for (uint64_t done = 0; done < size; done += sizeof(polydev_drawn)) {
    const polydev_drawn drawn = polydev_draw_block(draw.seed, draw.offset + done / sizeof drawn,
                                                   draw.kind, draw.shift, draw.scale, draw.most);
    std::memcpy(&bytes[done], &drawn, std::min(sizeof drawn, size - done));
  }
  return bytes;
}

// Replaces each value that differs only by rounding with the expected one.
template <class Real>
void Forgive(std::span<uint8_t> actual, const Bytes& expected) {
  for (size_t at = 0; at < expected.size(); at += sizeof(Real)) {
    Real values[2];
    std::memcpy(&values[0], &actual[at], sizeof(Real));
    std::memcpy(&values[1], &expected[at], sizeof(Real));
    if (std::abs(values[0] - values[1]) <= 256 * std::numeric_limits<Real>::epsilon())
      std::memcpy(&actual[at], &expected[at], sizeof(Real));
  }
}

void Values(Subject& subject) {
  const Unit& unit = subject.unit();
  NEED(unit, random);
  for (StreamHandle stream : EachKindOfStream(unit)) {
    for (uint32_t kind = 0; kind <= POLYDEV_DRAW_NORMAL_F64; ++kind) {
      for (const uint64_t count : {1UL, 7UL, unit.Modest(kMiB) / 8 + 1}) {
        if ((unit.random.kinds >> kind & 1) == 0) continue;
        const uint64_t width = polydev_draw_width(kind);
        polydev_draw draw = DrawOf(subject, kind);
        const Bytes values = Expected(draw, count * width);
        Bytes model = subject.RandomBytes(values.size() + 5 * width);
        const polydev_address memory = unit.Place(model);
        MUST(unit.random, draw, unit.handle, stream, memory + width, count, &draw, 0);
        explicit_bzero(&draw, sizeof draw);
        Finish(unit, stream);
        std::ranges::copy(values, &model[width]);
        Bytes actual = unit.Read(memory, model.size());
        if (kind == POLYDEV_DRAW_NORMAL_F32)
          Forgive<float>(std::span(actual).subspan(width), values);
        if (kind == POLYDEV_DRAW_NORMAL_F64)
          Forgive<double>(std::span(actual).subspan(width), values);
        ExpectBytes(
            actual, model,
            "after drawing " + std::to_string(count) + " values of kind " + std::to_string(kind));
        unit.Free(memory, model.size());
      }
    }
  }
}

void Origin(Subject& subject) {
  const Unit& unit = subject.unit();
  NEED(unit, random);
  if ((unit.random.kinds & 1 << POLYDEV_DRAW_BITS) == 0) Skip("the kind POLYDEV_DRAW_BITS");
  for (StreamHandle stream : EachKindOfStream(unit)) {
    const polydev_draw whole = DrawOf(subject, POLYDEV_DRAW_BITS);
    const uint64_t words[] = {whole.seed, whole.offset - 5};
    const polydev_address source =
        unit.Place({reinterpret_cast<const uint8_t*>(words), sizeof words});
    const polydev_address memory = unit.Allocate(400);
    const polydev_draw draw = {
        .size = sizeof draw, .seed = 1, .offset = 5, .origin = unit.Place(Bytes(sizeof words))};
    Delay(unit, stream);
    unit.Move(draw.origin, source, sizeof words, stream);
    MUST(unit.random, draw, unit.handle, stream, memory, 100, &draw, 0);
    Finish(unit, stream);
    ExpectBytes(unit.Read(memory, 400), Expected(whole, 400),
                "after a draw whose origin an earlier copy wrote");
  }
}

constexpr Case kCases[] = {
    {"random.values", "draw",
     "A draw writes the values of philox.h, over its range and no further.", Values},
    {"random.origin", "draw", "A draw reads its origin in stream order.", Origin},
};

}  // namespace

std::span<const Case> RandomCases() { return kCases; }

}  // namespace polydev::conform
