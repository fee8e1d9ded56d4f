#include "core/random/generator.h"

#include <array>
#include <utility>
#include "core/graph/recording.h"
#include "core/memory/copy.h"
#include "core/stream/current.h"

namespace polydev::core {
namespace {

struct Generators {
  Lock lock;
  uint64_t common_seed = 0;
  std::array<std::optional<RandomState>, kMostDevices> states;  // Empty until each moves.
};
constinit Generators generators;
constinit std::atomic<uint32_t> captures_made = 0;

// Returns the state before `change`.
template <class Change>
RandomState ChangeGenerator(const Device& device, const Change& change) {
  const std::lock_guard guard(generators.lock);
  std::optional<RandomState>& state = generators.states.at(device.id());
  RandomState changed = state.value_or(RandomState{generators.common_seed});
  const RandomState before = changed;
  change(changed);
  state = changed;
  return before;
}

// Sets the generator back to `before`, unless another call has moved it on from `after`.
void UndoChange(const Device& device, const RandomState& before, const RandomState& after) {
  ChangeGenerator(device, [&](RandomState& state) {
    if (state.seed == after.seed && state.offset == after.offset) state = before;
  });
}

// The generator's stand-in during a capture. The capture's calls act on `state`, whose offset is
// relative until they set a seed. Before each replay, this advances the real generator by as much,
// and writes its former seed and offset to `origin`, where the graph's draws read them.
struct CapturedDraws final : Prelude {
  static CapturedDraws& In(std::unique_ptr<Prelude>& prelude) {
    if (!prelude) prelude = std::make_unique<CapturedDraws>();
    return static_cast<CapturedDraws&>(*prelude);
  }

  void Enqueue(Stream& stream) override {
    before = ChangeGenerator(stream.device(), [&](RandomState& generator) {
      after = generator =
          state.capture != 0 ? RandomState{generator.seed, generator.offset + state.offset} : state;
    });
    if (!origin) return;
    const std::array<uint64_t, 2> words = {before.seed, before.offset};
    CopyByAnyRoute(&stream, {origin.get(), 0}, {nullptr, reinterpret_cast<uint64_t>(words.data())},
                   sizeof words, true);
  }
  void Undo(Stream& stream) override { UndoChange(stream.device(), before, after); }

  const uint32_t number = captures_made++ % UINT32_MAX + 1;
  RandomState state = {.capture = number};
  Ref<Buffer> origin;
  RandomState before{};  // These two are of the latest replay.
  RandomState after{};
};

Ref<Capture> CaptureOfThisThread(Device& device) {
  // No capture is under way on a device that is not open.
  if (!Capture::AnyUnderWay() || !device.opened()) return {};
  if (const Ref<CaptureQueue> captured = CurrentStream(device).capture_queue())
    return Ref<Capture>(&captured->capture());
  return Capture::BegunByThisThread(&device);
}

template <class Use>
auto WithDraws(Capture& capture, const Use& use) {
  return static_cast<Recording&>(capture).WithPrelude(
      [&](std::unique_ptr<Prelude>& prelude) { return use(CapturedDraws::In(prelude)); });
}

void RequireUsableIn(const RandomState& state, uint32_t capture) {
  if (state.capture == 0 || state.capture == capture) return;
  Fail(POLYDEV_INVALID_ARGUMENT,
       "the state was taken during a capture, and means nothing outside that one");
}

}  // namespace

RandomState GetRandomState(Device& device) {
  if (const Ref<Capture> capture = CaptureOfThisThread(device))
    return WithDraws(*capture, [](CapturedDraws& draws) { return draws.state; });
  return ChangeGenerator(device, [](RandomState& /*state*/) {});
}

void SetRandomState(Device& device, const RandomState& state) {
  if (const Ref<Capture> capture = CaptureOfThisThread(device)) {
    WithDraws(*capture, [&](CapturedDraws& draws) {
      RequireUsableIn(state, draws.number);
      draws.state = state;
    });
    return;
  }
  RequireUsableIn(state, 0);
  ChangeGenerator(device, [&](RandomState& generator) { generator = state; });
}

void SeedAll(uint64_t seed) {
  if (const Ref<Capture> capture = Capture::BegunByThisThread(nullptr))
    capture->Refuse("seeding all devices cannot be captured, though seeding one can");
  const std::lock_guard guard(generators.lock);
  generators.common_seed = seed;
  generators.states.fill(std::nullopt);
}

Reservation ReserveBlocks(Stream& stream, uint64_t blocks) {
  const Ref<CaptureQueue> captured = stream.capture_queue();
  if (!captured) {
    const RandomState before =
        ChangeGenerator(stream.device(), [&](RandomState& state) { state.offset += blocks; });
    return {before.seed, before.offset};
  }
  // The origin is written before a replay, so it cannot be memory that the graph's work has used
  // and freed.
  Ref<Buffer> origin =
      WithDraws(captured->capture(), [](CapturedDraws& draws) { return draws.origin; });
  if (!origin) origin = AllocateIdle({.device = stream.device(), .bytes = 2 * sizeof(uint64_t)});
  return WithDraws(captured->capture(), [&](CapturedDraws& draws) {
    Reservation reservation = {draws.state.seed,
                               std::exchange(draws.state.offset, draws.state.offset + blocks)};
    if (draws.state.capture == 0) return reservation;
    if (!draws.origin) draws.origin = origin;
    reservation.origin = draws.origin;
    return reservation;
  });
}

void ReturnBlocks(const Device& device, const Reservation& reservation, uint64_t blocks) {
  UndoChange(device, {reservation.seed, reservation.offset},
             {reservation.seed, reservation.offset + blocks});
}

}  // namespace polydev::core
