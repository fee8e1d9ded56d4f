// What operations give, and how they are ordered.

#include <bit>
#include <cmath>
#include <complex>
#include <numeric>
#include <random>
#include "tests/collective/ranks.h"

namespace polydev::test {
namespace {

using Ints = std::vector<int32_t>;

class Engine : public testing::TestWithParam<std::string> {
  void SetUp() override { UseEngine(GetParam()); }
};
INSTANTIATE_TEST_SUITE_P(, Engine, testing::Values("cpu", "gloo", "sim", "acme", "cuda_12_0"),
                         NameOfEngine);

class HostEngine : public Engine {};
INSTANTIATE_TEST_SUITE_P(, HostEngine, testing::Values("cpu", "gloo"), NameOfEngine);

TEST_P(Engine, IsNamedAndAveragesIntegersTowardsZero) {
  OnRanks(2, [](const Group& group) {
    EXPECT_STREQ(group.info().engine, GetParam() == "gloo"        ? "gloo"
                                      : GetParam() == "cuda_12_0" ? "nccl"
                                                                  : "shared_memory");
    const Ints mine = group.rank() == 0 ? Ints{1, -1, 5, INT32_MAX} : Ints{2, -2, 5, INT32_MAX};
    EXPECT_EQ(AllReduce(group, POLYDEV_INT32, POLYDEV_REDUCTION_AVG, mine),
              (Ints{1, -1, 5, INT32_MAX}));
  });
}

TEST_P(Engine, ReducesBoolsAndComplexNumbers) {
  OnRanks(2, [](const Group& group) {
    const uint8_t yes = 200;
    const Bytes bools = group.rank() == 0 ? Bytes{0, 0, yes, yes} : Bytes{0, yes, 0, yes};
    for (const uint32_t any : {POLYDEV_REDUCTION_SUM, POLYDEV_REDUCTION_MAX})
      EXPECT_EQ(AllReduce(group, POLYDEV_BOOL, any, bools), (Bytes{0, 1, 1, 1}));
    for (const uint32_t all : {POLYDEV_REDUCTION_PROD, POLYDEV_REDUCTION_MIN})
      EXPECT_EQ(AllReduce(group, POLYDEV_BOOL, all, bools), (Bytes{0, 0, 0, 1}));
    ExpectError(POLYDEV_INVALID_ARGUMENT,
                [&] { AllReduce(group, POLYDEV_BOOL, POLYDEV_REDUCTION_AVG, bools); },
                {"bool", "AVG"});
    using Complex = std::complex<float>;
    const std::vector mine = {group.rank() == 0 ? Complex(1, 2) : Complex(3, -4)};
    EXPECT_EQ(AllReduce(group, POLYDEV_COMPLEX64, POLYDEV_REDUCTION_SUM, mine)[0], Complex(4, -2));
    EXPECT_EQ(AllReduce(group, POLYDEV_COMPLEX64, POLYDEV_REDUCTION_AVG, mine)[0], Complex(2, -1));
    EXPECT_EQ(AllReduce(group, POLYDEV_COMPLEX64, POLYDEV_REDUCTION_PROD, mine)[0], Complex(11, 2));
    for (const uint32_t order : {POLYDEV_REDUCTION_MAX, POLYDEV_REDUCTION_MIN})
      ExpectError(POLYDEV_INVALID_ARGUMENT,
                  [&] { AllReduce(group, POLYDEV_COMPLEX64, order, mine); }, {"complex64"});
  });
}

// A rank's bool at an index. A true one is a byte from 2 to 255.
uint8_t OddBool(uint32_t rank, size_t index) {
  return (index % 11 >> rank & 1) != 0 ? 2 + (index + rank) % 254 : 0;
}

void ExpectNormalizedBools(const Group& group, uint32_t kind, uint32_t reduction, size_t count) {
  SCOPED_TRACE(testing::Message() << "kind " << kind << ", reduction " << reduction);
  const bool scatters = kind == POLYDEV_REDUCE_SCATTER;
  const bool is_or = reduction == POLYDEV_REDUCTION_SUM || reduction == POLYDEV_REDUCTION_MAX;
  const uint32_t rank = group.rank();
  const uint32_t ranks = group.size();
  const uint32_t root = group.info().ranks[0];
  Bytes mine(scatters ? count * ranks : count);
  for (size_t i = 0; i < mine.size(); ++i) mine[i] = OddBool(rank, i);
  Bytes expected(count, 77);
  for (size_t i = 0; i < count && (kind != POLYDEV_REDUCE || rank == 0); ++i) {
    uint32_t trues = 0;
    for (uint32_t other = 0; other < ranks; ++other)
      trues += OddBool(other, scatters ? rank * count + i : i) != 0 ? 1 : 0;
    expected[i] = (is_or ? trues != 0 : trues == ranks) ? 1 : 0;
  }
  const Buffer input = Put(group, mine);
  const Buffer output = Put(group, Bytes(count, 77));
  group.Run(Collective(kind, output, input, count, POLYDEV_BOOL).With(reduction).At(root));
  EXPECT_TRUE(Download(output) == expected);
  EXPECT_TRUE(Download(input) == mine);
}

TEST_P(Engine, GivesBoolsOf0Or1ForEveryReductionAndSizeOfGroup) {
  OnRanks(3, [](const Group& world) {
    std::vector groups = {world, world.Subgroup({world.rank()})};
    if (world.rank() != 2) groups.push_back(world.Subgroup({0, 1}));
    for (const Group& group : groups) {
      for (const uint32_t kind : {POLYDEV_ALL_REDUCE, POLYDEV_REDUCE, POLYDEV_REDUCE_SCATTER}) {
        for (uint32_t reduction = 0; reduction <= POLYDEV_REDUCTION_PROD; ++reduction)
          ExpectNormalizedBools(group, kind, reduction, 300);
      }
    }
    ExpectNormalizedBools(world, POLYDEV_ALL_REDUCE, POLYDEV_REDUCTION_MIN, kMiB + 77);
  });
}

TEST(NativeEngine, GivesBoolsOf0Or1InAReplayToo) {
  UseEngine("cuda_12_0");
  OnRanks(2, [](const Group& group) {
    const Stream stream = Stream::Default(group.device());
    const Buffer buffer = Put(group, Bytes(3));
    const Graph graph = Graph::Capture(stream, [&] {
      const Collective any(POLYDEV_ALL_REDUCE, buffer, buffer, 3, POLYDEV_BOOL);
      stream.Wait(group.Start(any, stream));
    });
    for (const uint8_t yes : {2, 255}) {
      const Bytes mine = group.rank() == 0 ? Bytes{0, yes, yes} : Bytes{0, 0, yes};
      stream.Copy(buffer, mine.data(), 3, POLYDEV_COPY_READ_NOW);
      graph.Replay(stream);
      EXPECT_EQ(Download(buffer), (Bytes{0, 1, 1}));
    }
  });
}

TEST_P(HostEngine, AccumulatesHalvesInFloat32) {
  using Halves = std::vector<uint16_t>;
  OnRanks(5, [](const Group& group) {
    for (const size_t count : {1, 10'000}) {
      EXPECT_EQ(AllReduce(group, POLYDEV_BFLOAT16, POLYDEV_REDUCTION_SUM,
                          Halves(count, group.rank() == 0 ? 0x4380 : 0x3f80)),
                Halves(count, 0x4382));  // 260.
      EXPECT_EQ(AllReduce(group, POLYDEV_FLOAT16, POLYDEV_REDUCTION_AVG, Halves(count, 0x7b53)),
                Halves(count, 0x7b53));  // 60000.
    }
  });
}

TEST_P(HostEngine, AddsFloatsInTheOrderOfTheRanksAndPropagatesNan) {
  OnRanks(3, [](const Group& group) {
    for (const size_t count : {5, 70'001}) {
      std::vector<float> mine(count);
      std::vector<float> sum(count);
      for (uint32_t rank = 0; rank < 3; ++rank) {
        std::mt19937 random(rank);
        for (size_t i = 0; i < count; ++i) {
          const float value = std::normal_distribution<float>(0, 1e6)(random);
          sum[i] += value;
          if (rank == group.rank()) mine[i] = value;
        }
      }
      EXPECT_TRUE(AllReduce(group, POLYDEV_FLOAT32, POLYDEV_REDUCTION_SUM, mine) == sum);
      mine[group.rank()] = NAN;
      for (const uint32_t order : {POLYDEV_REDUCTION_MAX, POLYDEV_REDUCTION_MIN})
        EXPECT_EQ(std::ranges::count_if(AllReduce(group, POLYDEV_FLOAT32, order, mine),
                                        [](float value) { return std::isnan(value); }),
                  3);
    }
  });
}

TEST_P(Engine, ReducesToAGlobalRankAndLeavesTheOthersAlone) {
  OnRanks(4, [](const Group& world) {
    const auto rank = static_cast<float>(world.rank());
    Buffer buffer = Put(world, std::vector{rank});
    const auto reduce = [&](uint32_t root) {
      return Collective(POLYDEV_REDUCE, buffer, buffer, 1, POLYDEV_FLOAT32).At(root);
    };
    world.Run(reduce(0).With(POLYDEV_REDUCTION_AVG));
    EXPECT_EQ(Get<float>(buffer)[0], rank == 0 ? 1.5F : rank);
    if (world.rank() % 2 == 0) return;
    const Group pair = world.Subgroup({3, 1});
    EXPECT_EQ(pair.rank(), rank == 3 ? 0 : 1);
    pair.Run(reduce(1));
    EXPECT_EQ(Get<float>(buffer)[0], rank == 1 ? 4 : 3);
    ExpectError(POLYDEV_INVALID_ARGUMENT, [&] { pair.Run(reduce(0)); }, {"global rank 0"});
  });
}

TEST_P(Engine, TakesEmptyOperationsAndRefusesMalformedOnes) {
  OnRanks(2, [](const Group& group) {
    const polydev_pointer null = polydev_at_host(nullptr);
    group.Run({POLYDEV_ALL_REDUCE, null, null, 0, POLYDEV_INT32});
    const Buffer buffer = Put(group, Ints{1, 2, 3});
    const auto refuses = [&](const Collective& operation, const std::string& why) {
      ExpectError(POLYDEV_INVALID_ARGUMENT, [&] { group.Run(operation); }, {why});
    };
    refuses({POLYDEV_ALL_REDUCE, buffer, buffer, uint64_t{1} << 62, POLYDEV_INT32}, "2^64");
    refuses({POLYDEV_ALL_REDUCE, buffer, buffer, 4, POLYDEV_INT32}, "out of bounds");
    refuses({POLYDEV_ALL_REDUCE, null, buffer, 1, POLYDEV_INT32}, "NULL");
    refuses({POLYDEV_ALL_REDUCE, buffer.At(4), buffer, 2, POLYDEV_INT32}, "overlap");
    refuses({POLYDEV_ALL_REDUCE, buffer, buffer, 1, 99}, "type");
    refuses({99, buffer, buffer, 1, POLYDEV_INT32}, "kind");
    refuses(Collective(POLYDEV_SEND, null, buffer, 1, POLYDEV_INT32).At(group.rank()), "itself");

    const Buffer result = Put(group, Ints(3));
    const std::array<uint64_t, 2> sent = {0, group.rank() == 0 ? 3U : 0U};
    const std::array<uint64_t, 2> received = {group.rank() == 1 ? 3U : 0U, 0};
    Collective uneven(POLYDEV_ALL_TO_ALL, result, buffer, 0, POLYDEV_INT32);
    uneven.send_counts = sent.data();
    uneven.receive_counts = received.data();
    group.Run(uneven);
    EXPECT_EQ(Get<int32_t>(result), group.rank() == 1 ? (Ints{1, 2, 3}) : Ints(3));
  });
}

TEST_P(Engine, FollowsTheStreamAndKeepsItsBuffers) {
  OnRanks(2, [](const Group& group) {
    const Stream stream = Stream::Create(group.device());
    const Buffer result = Put(group, Ints{0});
    Buffer input = stream.Allocate(4);
    const Gate gate(stream);
    stream.Fill(input, 4, int32_t{21});
    const Event task = group.Start({POLYDEV_ALL_REDUCE, result, input, 1, POLYDEV_INT32}, stream);
    input = {};
    stream.Fill(stream.Allocate(4), 4, int32_t{-1});
    ExpectError(POLYDEV_TIMED_OUT, [&] { task.Synchronize(kMoment); });
    gate.Open();
    task.Synchronize();
    EXPECT_EQ(Get<int32_t>(result), Ints{42});
  });
}

TEST_P(Engine, KeepsTheOrderOfCallsAcrossStreams) {
  OnRanks(2, [](const Group& group) {
    const std::array streams = {Stream::Create(group.device()), Stream::Create(group.device())};
    const Buffer buffer = Put(group, Ints{1});
    for (uint32_t i = 0; i < 20; ++i)
      group.Start(Sum(buffer), streams.at(i % 2), (i / 2 + group.rank()) % 2);
    group.Barrier();
    EXPECT_EQ(Get<int32_t>(buffer), Ints{1 << 20});
  });
}

TEST_P(Engine, IsCapturedInAGraphThatKeepsItsGroupUnlessTheDriverCapturesStagedWork) {
  OnRanks(2, [](const Group& world) {
    const Stream stream = Stream::Default(world.device());
    const Buffer buffer = Put(world, Ints{1});
    Group group = world.Subgroup({0, 1});
    const auto capture = [&] {
      return Graph::Capture(stream, [&] {
        stream.Wait(group.Start(Sum(buffer), stream));
        group.Start(Sum(buffer), stream, POLYDEV_RUN_ON_STREAM);
      });
    };
    if (GetParam() == "sim")
      return ExpectError(POLYDEV_INVALID_STATE, capture, {"all-reduce is staged"});
    const Graph graph = capture();
    group = {};
    ExpectMentions(graph.Dot(), {"all-reduce"});
    EXPECT_EQ(Get<int32_t>(buffer), Ints{1});
    graph.Replay(stream);
    graph.Replay(stream);
    EXPECT_EQ(Get<int32_t>(buffer), Ints{16});
  });
}

TEST(Observation, SeesCollectives) {
  const std::string folder = TempFolder();
  SetEnv("POLYDEV_VALIDATE", "1");
  SetEnv("POLYDEV_TRACE", folder + "/%r.json");
  OnRanks(2, [](const Group& group) {
    const Buffer buffer = Put(group, Ints{1});
    const Stream stream = Stream::Default(group.device());
    const Event task = group.Start(Sum(buffer));
    ExpectError(POLYDEV_INVALID_STATE, [&] { stream.Fill(buffer, 4, 0); },
                {"a race", "all-reduce"});
    stream.Wait(task);
    group.Run(Sum(buffer));
    EXPECT_EQ(Get<int32_t>(buffer), Ints{4});
  });
  ExpectMentions(ReadFile(folder + "/1.json"), {"all-reduce"});
}

TEST(Vendors, MixInOneGroup) {
  UseEngine("acme");
  UseEngine("sim");
  UseEngine("cuda_12_0");
  const auto statuses = RunProcesses(4, [](uint32_t rank) {
    const Group group = Group::World(Device(std::array{"cpu", "sim", "acme", "gpu"}.at(rank)));
    EXPECT_TRUE(AllReduce(group, POLYDEV_INT32, POLYDEV_REDUCTION_SUM,
                          Ints(700'001, static_cast<int>(rank))) == Ints(700'001, 6));
  });
  EXPECT_EQ(statuses, Ints(4));
}

}  // namespace

}  // namespace polydev::test
