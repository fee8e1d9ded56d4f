// The collective table, on two devices or else on one.

#include <barrier>
#include <cstring>
#include <future>
#include <numeric>
#include <thread>
#include "tools/conform/cases.h"
#include "tools/conform/streams.h"

namespace polydev::conform {
namespace {

struct Rank {
  // Queues one operation.
  void Run(polydev_plugin_collective operation) const {
    operation.size = sizeof operation;
    MUST(unit->collective, run, unit->handle, stream, communicator, &operation);
  }

  const Unit* unit;
  StreamHandle stream;
  polydev_plugin_communicator* communicator;
};

class Ranks {
 public:
  explicit Ranks(Subject& subject)
      : size_(std::min<size_t>(subject.target().ordinals.size(), 2)), meeting_(size_) {
    NEED(subject.unit(), collective);
    for (uint32_t rank = 0; rank < size_; ++rank)
      ranks_.push_back({&subject.unit(rank), NewStream(subject.unit(rank))});
    std::vector<std::future<void>> joining;
    joining.reserve(size_);
    for (uint32_t rank = 0; rank < size_; ++rank)
      joining.push_back(std::async(std::launch::async, [this, rank] { Join(rank); }));
    for (std::future<void>& rank : joining) rank.get();
    if (ranks_[0].communicator == nullptr) Skip("the library of collectives");
  }

  uint32_t size() const { return size_; }
  const Rank& operator[](uint32_t rank) const { return ranks_[rank]; }

  // Has `give` queue each rank's operations in one group, and waits for them.
  void Together(const std::function<void(uint32_t)>& give) const {
    for (const Rank& rank : ranks_) MUST(rank.unit->collective, group_begin, rank.unit->handle);
    for (uint32_t rank = 0; rank < size_; ++rank) give(rank);
    for (const Rank& rank : ranks_) MUST(rank.unit->collective, group_end, rank.unit->handle);
    for (const Rank& rank : ranks_) Finish(*rank.unit, rank.stream);
  }

 private:
  struct Caller {
    Ranks& ranks;
    uint32_t rank;
  };

  static polydev_status AllGather(void* data, const void* mine, void* all, uint64_t size) {
    const auto& [self, rank] = *static_cast<Caller*>(data);
    self.given_.at(rank) = mine;
    self.meeting_.arrive_and_wait();
    for (uint32_t other = 0; other < self.size_; ++other)
      std::memcpy(static_cast<char*>(all) + other * size, self.given_.at(other), size);
    self.meeting_.arrive_and_wait();
    return POLYDEV_OK;
  }

  void Join(uint32_t rank) {
    Caller caller = {*this, rank};
    const polydev_bootstrap bootstrap = {sizeof bootstrap, rank,        size_,   0,
                                         600'000'000'000,  "127.0.0.1", &caller, AllGather};
    Rank& own = ranks_[rank];
    const polydev_status status =
        TRY(own.unit->collective, init, own.unit->handle, &bootstrap, &own.communicator);
    if (status != POLYDEV_UNAVAILABLE) RequireOk("init", status);
  }

  const uint32_t size_;
  std::barrier<> meeting_;
  std::array<const void*, 2> given_{};
  std::vector<Rank> ranks_;
};

constexpr uint64_t kCount = 1001;

// What an operation on bytes gives a rank, with MAX and with the last rank as the root.
Bytes Expected(uint32_t kind, uint32_t rank, const std::vector<Bytes>& inputs, Bytes output) {
  const size_t last = inputs.size() - 1;
  for (size_t i = 0; i < kCount; ++i) {
    const size_t at = kind == POLYDEV_REDUCE_SCATTER ? rank * kCount + i : i;
    if (kind == POLYDEV_BROADCAST) {
      output[i] = inputs[last][i];
    } else if (kind == POLYDEV_SEND) {
      output[i] = inputs[last - rank][i];
    } else if (kind == POLYDEV_ALL_GATHER) {
      output[i] = inputs[0][i];
      output[last * kCount + i] = inputs[last][i];
    } else if (kind != POLYDEV_REDUCE || rank == last) {
      output[i] = std::max(inputs[0][at], inputs[last][at]);
    }
  }
  return output;
}

void Operations(Subject& subject) {
  const Ranks ranks(subject);
  const uint32_t last = ranks.size() - 1;
  for (uint32_t kind = POLYDEV_ALL_REDUCE; kind <= POLYDEV_SEND; ++kind) {
    const std::vector<Bytes> both = {subject.RandomBytes(3 * kCount),
                                     subject.RandomBytes(3 * kCount)};
    const std::vector<Bytes> inputs(both.begin(), both.begin() + ranks.size());
    const Bytes before = subject.RandomBytes(3 * kCount);
    std::vector<std::array<polydev_address, 3>> memory;
    for (uint32_t rank = 0; rank <= last; ++rank) {
      const Unit& unit = *ranks[rank].unit;
      memory.push_back({unit.Place(inputs[rank]), unit.Place(before), unit.Place(before)});
      Delay(unit, ranks[rank].stream);
      unit.Move(memory[rank][1], memory[rank][0], before.size(), ranks[rank].stream);
    }
    ranks.Together([&](uint32_t rank) {
      const polydev_address in = kind != POLYDEV_BROADCAST || rank == last ? memory[rank][1] : 0;
      const polydev_address out = kind != POLYDEV_REDUCE || rank == last ? memory[rank][2] : 0;
      if (kind != POLYDEV_SEND)
        return ranks[rank].Run({.kind = kind,
                                .reduction = POLYDEV_REDUCTION_MAX,
                                .peer = last,
                                .count = kCount,
                                .input = in,
                                .output = out});
      ranks[rank].Run({.kind = POLYDEV_SEND, .peer = last - rank, .count = kCount, .input = in});
      ranks[rank].Run(
          {.kind = POLYDEV_RECEIVE, .peer = last - rank, .count = kCount, .output = out});
    });
    for (uint32_t rank = 0; rank <= last; ++rank)
      ExpectBytes(ranks[rank].unit->Read(memory[rank][2], before.size()),
                  Expected(kind, rank, inputs, before),
                  "after an operation of kind " + std::to_string(kind));
  }
  for (uint32_t rank = 0; rank <= last; ++rank)
    MUST(ranks[rank].unit->collective, destroy, ranks[rank].unit->handle, ranks[rank].communicator);
}

// A small whole number as an element of a real type. The 16-bit formats are cut from a float's
// bits.
Bytes Element(uint32_t type, int number) {
  const uint64_t single = std::bit_cast<uint32_t>(static_cast<float>(number));
  const std::array<std::pair<uint64_t, size_t>, POLYDEV_FLOAT64 + 1> elements = {
      {{number, 1},
       {number, 1},
       {number, 2},
       {number, 4},
       {number, 8},
       {(single >> 13) - (112 << 10), 2},
       {single >> 16, 2},
       {single, 4},
       {std::bit_cast<uint64_t>(double{1} * number), 8}}};
  Bytes bytes(elements.at(type).second);
  std::memcpy(bytes.data(), &elements.at(type).first, bytes.size());
  return bytes;
}

void Reductions(Subject& subject) {
  const Ranks ranks(subject);
  const Unit& first = *ranks[0].unit;
  for (uint32_t type = 0; type <= POLYDEV_FLOAT64; ++type) {
    uint32_t mask = 0;
    MUST(first.collective, reductions, first.handle, ranks[0].communicator, type, &mask);
    if (type == POLYDEV_UINT8 && (mask >> POLYDEV_REDUCTION_MAX & 1) == 0)
      Fail("POLYDEV_REDUCTION_MAX for POLYDEV_UINT8", "it is missing", "reductions");
    for (uint32_t reduction = 0; reduction <= POLYDEV_REDUCTION_AVG; ++reduction) {
      if ((mask >> reduction & 1) == 0) continue;
      std::vector<polydev_address> memory;
      memory.reserve(ranks.size());
      for (uint32_t rank = 0; rank < ranks.size(); ++rank)
        memory.push_back(ranks[rank].unit->Place(Element(type, rank == 0 ? 3 : 7)));
      ranks.Together([&](uint32_t rank) {
        ranks[rank].Run({.type = type,
                         .reduction = reduction,
                         .count = 1,
                         .input = memory[rank],
                         .output = memory[rank]});
      });
      const Bytes expected =
          Element(type, ranks.size() == 1 ? 3 : std::array{10, 7, 3, 21, 5}.at(reduction));
      ExpectBytes(first.Read(memory[0], expected.size()), expected,
                  "after reduction " + std::to_string(reduction) + " of type " +
                      std::to_string(type) + " in place");
    }
  }
}

void Abort(Subject& subject) {
  const Ranks ranks(subject);
  if (ranks.size() < 2) Skip("a second device");
  const std::array memory = {ranks[0].unit->Allocate(1), ranks[1].unit->Allocate(1)};
  const auto reduce = [&](uint32_t rank) {
    ranks[rank].Run({.reduction = POLYDEV_REDUCTION_MAX,
                     .count = 1,
                     .input = memory.at(rank),
                     .output = memory.at(rank)});
  };
  ranks.Together(reduce);  // A library may connect its ranks at the first use.
  const Unit& unit = *ranks[0].unit;
  MUST(unit.collective, group_begin, unit.handle);
  reduce(0);
  MUST(unit.collective, group_end, unit.handle);
  EventHandle end = Record(unit, ranks[0].stream);
  ExpectOutcome(WaitOnce(unit, end, kWhile), POLYDEV_NOT_READY,
                "an all-reduce that one rank has not joined");
  MUST(unit.collective, check, unit.handle, ranks[0].communicator);
  auto other = std::async(std::launch::async, [&] {
    MUST(ranks[1].unit->collective, abort, ranks[1].unit->handle, ranks[1].communicator);
  });
  MUST(unit.collective, abort, unit.handle, ranks[0].communicator);
  other.get();
  WaitFor(unit, end);
  MUST(unit.collective, destroy, unit.handle, ranks[0].communicator);
}

constexpr Case kCases[] = {
    {"collective.operations", "run",
     "Each operation comes in stream order, and writes its result and no more.", Operations},
    {"collective.reductions", "run", "Each reduction that is offered gives its result.",
     Reductions},
    {"collective.abort", "abort", "An abort ends an operation that waits for a rank.", Abort},
};

}  // namespace

std::span<const Case> CollectiveCases() { return kCases; }

}  // namespace polydev::conform
