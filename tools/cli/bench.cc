// `polydev bench collectives`.

#include <iostream>
#include <polydev/polydev.hpp>
#include "tools/bench/collectives/timing.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/table.h"

namespace polydev::cli {
namespace {

double Slowest(const Group& group, const Buffer& scratch, double time) {
  const Stream stream = Stream::Default(group.device());
  stream.Copy(scratch, &time, sizeof time, POLYDEV_COPY_READ_NOW);
  group.Run(Collective(POLYDEV_ALL_REDUCE, scratch, scratch, 1, POLYDEV_FLOAT64)
                .With(POLYDEV_REDUCTION_MAX));
  stream.Copy(&time, scratch, sizeof time);
  stream.Synchronize();
  return time;
}

double CheckAndTime(const Group& group, bool gather, uint64_t bytes) {
  const Stream stream = Stream::Default(group.device());
  const std::vector<float> values = bench::InputsOf(group.rank(), bytes / sizeof(float));
  std::vector<float> result(values.size() * (gather ? group.size() : 1));
  const Buffer in = stream.Allocate(bytes);
  const Buffer out = stream.Allocate(result.size() * sizeof(float));
  const Buffer scratch = stream.Allocate(sizeof(double));
  const Collective operation(gather ? POLYDEV_ALL_GATHER : POLYDEV_ALL_REDUCE, out, in,
                             values.size(), POLYDEV_FLOAT32);
  stream.Copy(in, values.data(), bytes, POLYDEV_COPY_READ_NOW);
  stream.Fill(out, out.size(), -1.0F);
  group.Run(operation, stream);
  stream.Copy(result.data(), out, out.size());
  stream.Synchronize();
  bench::CheckResult(result, gather, group.size());
  return bench::TimeCollective([&] { group.Run(operation, stream); },
                               [&](double time) { return Slowest(group, scratch, time); });
}

}  // namespace

int BenchCollectives(uint64_t largest, bool json) {
  const Group group = Group::World();
  std::vector<Json> results;
  Table table;
  table.Add({"op", "bytes", "us"});
  for (const bool gather : {false, true}) {
    for (const uint64_t bytes : bench::kCollectiveBytes) {
      if (bytes > largest) continue;
      const char* name = gather ? "all_gather" : "all_reduce";
      const double time = CheckAndTime(group, gather, bytes);
      results.push_back(Json::Object({{"op", name}, {"bytes", bytes}, {"us", time}}));
      table.Add({name, std::to_string(bytes), std::to_string(time)});
    }
  }
  if (group.rank() != 0) return kSuccess;
  if (json) {
    Json::Object({{"place", group.device().name()},
                  {"engine", group.info().engine},
                  {"ranks", group.size()},
                  {"results", Json::Array(results)}})
        .Print();
    return kSuccess;
  }
  std::cout << group.size() << " ranks, from " << group.device().name() << ", through "
            << group.info().engine << '\n';
  table.Print();
  return kSuccess;
}

}  // namespace polydev::cli
