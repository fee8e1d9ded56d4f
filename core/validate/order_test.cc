// The race check on its own, with no device. tests/api/validate_test.cc tests it through the API.
#include "core/validate/order.h"

#include <gtest/gtest.h>

#include <bitset>
#include <random>
#include <vector>

#include "core/validate/stream_clocks.h"

namespace polydev::core {
namespace {

// Drives the clocks and the history as the Validator does.
class Program {
 public:
  // Returns the operation that this one races with, or null if it has been queued.
  const QueuedOperation* Submit(uint64_t stream, uint64_t begin, uint64_t end, bool writes) {
    const Touch touch = {{nullptr, begin, end}, writes, true};
    StreamClocks::Track& track = TrackOf(stream);
    if (const auto conflict = history.FindConflict(touch, clocks.ViewFrom(track)))
      return conflict->earlier.operation.get();
    clocks.Advance(track);
    const QueuedOperation operation = {track.clock.now(), queued++, "", track.name};
    history.Add(touch, std::make_shared<const QueuedOperation>(operation), clocks.ViewFrom(track));
    return nullptr;
  }
  bool Writes(uint64_t stream, uint64_t begin, uint64_t end) {
    return Submit(stream, begin, end, true) == nullptr;
  }
  bool Reads(uint64_t stream, uint64_t begin, uint64_t end) {
    return Submit(stream, begin, end, false) == nullptr;
  }

  Precedence Record(uint64_t stream) {
    return std::make_shared<const VectorClock>(TrackOf(stream).clock);
  }
  void Wait(uint64_t stream, const Precedence& work) { clocks.Wait(TrackOf(stream), work); }

  StreamClocks::Track& TrackOf(uint64_t stream) {
    StreamClocks::Track* track = clocks.Find(stream);
    return track != nullptr ? *track : clocks.Add(stream, nullptr, std::to_string(stream));
  }

  StreamClocks clocks;
  AccessHistory history;
  uint64_t queued = 0;
};

// The model keeps every use for ever, and for each stream the set of all operations before it.
void CompareWithModel(uint32_t seed, size_t stream_count, uint64_t bytes) {
  constexpr size_t kSteps = 4000;
  using Operations = std::bitset<kSteps>;
  struct Use {
    uint64_t begin, end, number;
    bool writes;
  };
  std::mt19937 random(seed);
  Program program;
  std::vector<Use> uses;
  std::vector<uint64_t> streams(stream_count);
  uint64_t made = 0;
  for (uint64_t& stream : streams) stream = made++;
  std::vector<Operations> before(stream_count);
  std::vector<std::pair<Precedence, Operations>> events = {{program.Record(0), {}}};
  Operations host, all;
  int races = 0;

  for (size_t step = 0; step < kSteps; ++step) {
    const size_t s = random() % stream_count;
    const auto [event, recorded] = events[events.size() - 1 - random() % events.size() % 8];
    const uint64_t begin = random() % bytes;
    const uint64_t end = begin + 1 + random() % (random() % 8 == 0 ? bytes : 3);
    const uint64_t choice = random() % 1000;
    if (choice < 150) {
      events.emplace_back(program.Record(streams[s]), before[s]);
    } else if (choice < 400) {
      program.Wait(streams[s], event);
      before[s] |= recorded;
    } else if (choice < 410) {
      events.emplace_back(program.clocks.SnapshotAll(nullptr), all);
    } else if (choice < 410 + seed % 4) {
      program.clocks.SeenByHost(*event);
      host |= recorded;
    } else if (choice < 440) {
      program.clocks.Release(std::exchange(streams[s], made++));
      before[s].reset();
    } else if (choice < 445) {
      program.history.Forget({nullptr, begin, end});
      for (size_t i = uses.size(); i-- > 0;) {
        const Use use = uses[i];
        if (use.end <= begin || end <= use.begin) continue;
        uses.erase(uses.begin() + static_cast<ptrdiff_t>(i));
        if (use.begin < begin) uses.push_back({use.begin, begin, use.number, use.writes});
        if (end < use.end) uses.push_back({end, use.end, use.number, use.writes});
      }
    } else {
      const bool writes = random() % 3 == 0;
      Operations racing;
      for (const Use& use : uses) {
        if (use.begin < end && begin < use.end && (writes || use.writes) &&
            !before[s][use.number] && !host[use.number]) {
          racing.set(use.number);
        }
      }
      const uint64_t number = program.queued;
      const QueuedOperation* found = program.Submit(streams[s], begin, end, writes);
      ASSERT_TRUE(found != nullptr ? racing[found->number] : racing.none())
          << "seed " << seed << ", step " << step;
      if (found != nullptr) {
        ++races;
        continue;
      }
      uses.push_back({begin, end, number, writes});
      before[s].set(number);
      all.set(number);
    }
  }
  EXPECT_GT(races, 10);
  EXPECT_GT(program.queued, 100);
}

TEST(Races, AreFoundExactlyWhereAModelFindsThem) {
  for (uint32_t seed = 0; seed < 4; ++seed) {
    CompareWithModel(seed, 3, 64);
    CompareWithModel(seed, 20, 500);
    CompareWithModel(seed, 300, 3000);  // More streams than a node has room for witnesses.
  }
}

// The cases below are large, so that their results rest on the skipping of subtrees.
constexpr uint64_t kMany = 1500;
constexpr uint64_t kStranger = 10 * kMany;  // A stream that has waited for nothing.

TEST(Races, AreFoundInOneRowOfACacheThatIsWrittenByRowsAndReadWhole) {
  Program program;
  for (uint64_t row = 0; row < kMany; ++row) {
    ASSERT_TRUE(program.Writes(0, row, row + 1));
    for (const uint64_t reader : {1, 2}) {
      program.Wait(reader, program.Record(0));
      ASSERT_TRUE(program.Reads(reader, 0, kMany));
    }
    for (const uint64_t reader : {1, 2}) program.Wait(0, program.Record(reader));
  }
  ASSERT_TRUE(program.Writes(0, 1234, 1235));
  EXPECT_EQ(program.Submit(1, 0, kMany, false)->number, program.queued - 1);
  EXPECT_TRUE(program.Reads(1, 0, 1234));
  EXPECT_TRUE(program.Reads(1, 1235, kMany));
}

TEST(Races, AreNotSeenAlongAChainOfStreamsButAreBesideIt) {
  Program program;
  for (uint64_t stream = 1; stream < kMany; ++stream) {
    program.Wait(stream, program.Record(stream - 1));
    ASSERT_TRUE(program.Writes(stream, stream, stream + 1));
    ASSERT_TRUE(program.Reads(stream, 0, kMany));
  }
  EXPECT_FALSE(program.Reads(kMany - 2, 0, kMany));
  EXPECT_FALSE(program.Reads(kStranger, 1, 2));
}

TEST(Races, AreFoundWithTheOneReaderOfManyThatWasNotWaitedFor) {
  Program program;
  for (uint64_t reader = 1; reader <= kMany; ++reader) {
    ASSERT_TRUE(program.Reads(reader, 0, kMany));
    if (reader != 777) program.Wait(0, program.Record(reader));
  }
  EXPECT_EQ(*program.Submit(0, 5, 6, true)->stream, "777");
  program.Wait(0, program.Record(777));
  for (uint64_t row = 0; row < kMany; ++row) {
    program.Wait(kMany + 1 + row, program.Record(0));
    ASSERT_TRUE(program.Writes(kMany + 1 + row, row, row + 1));
  }
  EXPECT_FALSE(program.Writes(0, 5, 6));
}

TEST(Races, AreFoundWhenTwoReadersTakeTurnsAfterManyWriters) {
  Program program;
  for (uint64_t writer = 2; writer < kMany; ++writer) {
    ASSERT_TRUE(program.Writes(writer, writer, writer + 1));
    for (const uint64_t reader : {0, 1}) program.Wait(reader, program.Record(writer));
  }
  for (uint64_t turn = 0; turn < kMany; ++turn) ASSERT_TRUE(program.Reads(turn % 2, 2, kMany));
  ASSERT_TRUE(program.Writes(kStranger, 1, 2));
  program.Wait(0, program.Record(kStranger));
  EXPECT_TRUE(program.Reads(0, 0, kMany));
  EXPECT_FALSE(program.Reads(1, 0, kMany));
  EXPECT_FALSE(program.Reads(kStranger, 2, kMany));
}

TEST(Races, EndWhenTheHostHasSeenTheWorkOfReleasedStreamsEnd) {
  Program program;
  for (uint64_t stream = 0; stream < kMany; ++stream) {
    ASSERT_TRUE(program.Writes(stream, stream, stream + 1));
    program.clocks.Release(stream);
  }
  EXPECT_FALSE(program.Writes(kStranger, kMany - 1, kMany));
  program.clocks.SeenByHost(*program.clocks.SnapshotAll(nullptr));
  EXPECT_TRUE(program.Writes(kStranger, 0, kMany));
}

TEST(StreamClocks, AreReusedOnceTheirWorkHasEnded) {
  Program program;
  for (uint64_t stream = 0; stream < kMany; ++stream) {
    ASSERT_TRUE(program.Writes(stream, 0, 1));
    ASSERT_LT(program.TrackOf(stream).clock.now().owner, 10);
    program.clocks.SeenByHost(*program.Record(stream));
    program.clocks.Release(stream);
  }
}

}  // namespace
}  // namespace polydev::core
