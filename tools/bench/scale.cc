// Each operation that takes a count, at the usual count and at ten times that.

#include "tools/bench/scale.h"

#include <unistd.h>
#include <array>
#include <cstdio>
#include <future>
#include <map>
#include <polydev/polydev.hpp>
#include <vector>
#include "tools/bench/child.h"
#include "tools/bench/figures.h"
#include "tools/replay/player.h"
#include "tools/replay/trace.h"

namespace polydev::bench {
namespace {

using std::chrono::nanoseconds;

// Caches make a larger job somewhat slower for each item, even if the job is linear.
constexpr double kMostGrowth = 2.5;

template <class Work>
nanoseconds TimeOf(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::steady_clock::now() - start;
}

std::vector<Stream> NewStreams(Device device, int count) {
  std::vector<Stream> streams(count);
  for (Stream& stream : streams) stream = Stream::Create(device);
  return streams;
}

// Streams that have all done some work, and are idle now.
std::vector<Stream> UsedStreams(Device device, int count) {
  std::vector<Stream> streams = NewStreams(device, count);
  for (const Stream& stream : streams) {
    stream.Fill(stream.Allocate(64), 64, 'x');
    stream.Synchronize();
  }
  return streams;
}

// Keeps the stream's later work pending until the promise is kept or destroyed.
std::promise<void> Hold(const Stream& stream) {
  std::promise<void> gate;
  stream.CallHost([opened = gate.get_future()] { opened.wait(); });
  return gate;
}

nanoseconds CreateStreams(Device device, int count) {
  std::vector<Stream> streams;
  return TimeOf([&] { streams = NewStreams(device, count); });
}

nanoseconds ReleaseStreams(Device device, int count) {
  std::vector<Stream> streams = UsedStreams(device, count);
  return TimeOf([&] { streams.clear(); });
}

nanoseconds ReleaseBusyStreams(Device device, int count) {
  std::vector<Stream> streams = NewStreams(device, count);
  std::vector<std::promise<void>> gates;
  gates.reserve(count);
  for (const Stream& stream : streams) gates.push_back(Hold(stream));
  const nanoseconds time = TimeOf([&] { streams.clear(); });
  gates.clear();
  device.Synchronize();
  return time;
}

nanoseconds SynchronizeDevice(Device device, int count) {
  const std::vector<Stream> streams = UsedStreams(device, count);
  return TimeOf([&] { device.Synchronize(); });
}

nanoseconds UseOneBufferOnStreams(Device device, int count) {
  const std::vector<Stream> streams = UsedStreams(device, count);
  Buffer buffer = Buffer::Allocate(device, 64);
  return TimeOf([&] {
    for (int round = 0; round < 10; ++round) {
      for (const Stream& stream : streams) stream.RecordUse(buffer);
    }
    buffer = {};
  });
}

// Each stream waits for the one before, so the last depends on all of them.
nanoseconds ChainStreams(Device device, int count) {
  const std::vector<Stream> streams = UsedStreams(device, count);
  std::promise<void> gate = Hold(streams[0]);
  return TimeOf([&] {
    for (int i = 1; i < count; ++i) {
      streams[i].Wait(streams[i - 1]);
      streams[i].CallHost([] {});
    }
    gate.set_value();
    streams.back().Synchronize();
  });
}

// Wraps native streams, records an event on each wrapper, and releases the wrappers.
nanoseconds WrapStreams(Device device, int count, int native_count) {
  const std::vector<Stream> owners = NewStreams(device, native_count);
  std::vector<Stream> wrappers(count);
  return TimeOf([&] {
    for (int i = 0; i < count; ++i)
      wrappers[i] = Stream::Wrap(device, owners[i % native_count].native());
    for (const Stream& wrapper : wrappers) wrapper.Record();
    wrappers.clear();
  });
}

// All of the events are pending at once, and a second stream waits for each.
nanoseconds RecordEvents(Device device, int count) {
  const std::vector<Stream> streams = NewStreams(device, 2);
  const Buffer buffer = streams[0].Allocate(64);
  std::vector<Event> events(count);
  std::promise<void> gate = Hold(streams[0]);
  return TimeOf([&] {
    for (Event& event : events) {
      streams[0].Fill(buffer, 64, 'x');
      streams[1].Wait(event = streams[0].Record());
    }
    gate.set_value();
    for (const Event& event : events) event.Synchronize();
    streams[1].Synchronize();
    events.clear();
  });
}

// Each operation has a buffer of its own, half of which are allocated in the capture.
nanoseconds CaptureOrReplay(Device device, int count, bool replay) {
  const Stream stream = Stream::Create(device);
  std::vector<Buffer> buffers(count);
  for (int i = 0; i < count; i += 2) buffers[i] = stream.Allocate(64);
  Graph graph;
  const nanoseconds capturing = TimeOf([&] {
    graph = Graph::Capture(stream, [&] {
      for (Buffer& buffer : buffers) {
        if (!buffer) buffer = stream.Allocate(64);
        stream.Fill(buffer, 64, 'x');
      }
    });
  });
  if (!replay) return capturing;
  return TimeOf([&] {
    graph.Replay(stream);
    stream.Synchronize();
  });
}

// Both ranks of a group, in this process and on one device.
std::array<Group, 2> NewPair(Device device) {
  std::array<char, POLYDEV_GROUP_ID_SIZE> id{};
  Check(Api().group_new_id(nullptr, id.data()));
  const auto join = [&](uint32_t rank) {
    auto desc = Sized<polydev_group_desc>();
    desc.device = device.get();
    desc.id = id.data();
    desc.rank = rank;
    desc.rank_count = 2;
    return Group::Create(desc);
  };
  std::future<Group> second = std::async(std::launch::async, join, 1);
  return {join(0), second.get()};
}

// One call gives rank 0 `count` sends, and the receiver as many receives. Each has its own buffer.
nanoseconds SendBatch(Device device, int count, uint32_t receiver) {
  const std::array<Group, 2> ranks = NewPair(device);
  const std::vector<Stream> streams = NewStreams(device, 2);
  std::vector<Buffer> buffers;
  std::vector<Collective> batch;
  for (int i = 0; i < count; ++i) {
    const Buffer in = buffers.emplace_back(streams[0].Allocate(8));
    const Buffer out = buffers.emplace_back(streams[receiver].Allocate(8));
    const polydev_pointer none = polydev_at_host(nullptr);
    batch.push_back(ranks[0].Bind(Collective(POLYDEV_SEND, none, in, 8, POLYDEV_UINT8).At(receiver),
                                  streams[0]));
    batch.push_back(ranks.at(receiver).Bind(
        Collective(POLYDEV_RECEIVE, out, none, 8, POLYDEV_UINT8).At(0), streams[receiver]));
  }
  return TimeOf([&] { StartTogether(batch, POLYDEV_RUN_BLOCKING); });
}

// As a language model fills its cache: each step writes one row, and then reads all rows.
nanoseconds FillCache(int count, bool synchronize) {
  const Stream stream = Stream::Create(Device("cpu"));
  const Buffer cache = stream.Allocate(count);
  const Buffer out = stream.Allocate(count);
  return TimeOf([&] {
    for (int step = 0; step < count; ++step) {
      stream.Fill(cache.At(step), 1, 'x');
      stream.Copy(out, cache, count);
      if (synchronize && step % 50 == 0) stream.Synchronize();
    }
    stream.Synchronize();
  });
}

struct ValidatedJob {
  int usual_count;
  ScaledJob job;
};

std::map<std::string, ValidatedJob> ValidatedJobs() {
  return {
      {"steps", {800, [](int count) { return FillCache(count, true); }}},
      {"queued_steps", {800, [](int count) { return FillCache(count, false); }}},
      {"chained_streams", {100, [](int count) { return ChainStreams(Device("cpu"), count); }}},
      {"synchronize", {100, [](int count) { return SynchronizeDevice(Device("cpu"), count); }}},
  };
}

nanoseconds ValidateInChild(const std::string& name, int count) {
  const std::string command = "POLYDEV_VALIDATE=1 /proc/" + std::to_string(getpid()) + "/exe " +
                              kValidatedFlag + " " + name + " " + std::to_string(count);
  return nanoseconds(std::stoll(OutputOf(command)));
}

// Parses and replays a trace, as `polydev replay` does. Half of its blocks stay until the end.
nanoseconds ReplayTrace(int count, uint64_t lag) {
  std::string text;
  for (int block = 0; block < count / 2; ++block) {
    text += "a " + std::to_string(block) + " " + std::to_string(512 * (1 + block % 13)) + "\n";
    if (block % 2 == 1) text += "f " + std::to_string(block - 1) + "\n";
  }
  for (int block = 1; block < count / 2; block += 2) text += "f " + std::to_string(block) + "\n";
  return TimeOf([&] { replay::Replay(replay::ParseTrace(text, "trace"), Device("sim"), lag); });
}

void AddDeviceFigures(const std::string& place) {
  const auto add = [&](const std::string& name, int usual_count, auto job, auto... more) {
    AddScaleFigure(name + "_" + place, usual_count,
                   [=](int count) { return job(Device(place), count, more...); });
  };
  add("create_streams", 100, CreateStreams);
  add("release_streams", 100, ReleaseStreams);
  add("release_busy_streams", 100, ReleaseBusyStreams);
  add("synchronize_streams", 100, SynchronizeDevice);
  add("buffer_on_streams", 100, UseOneBufferOnStreams);
  add("chained_streams", 100, ChainStreams);
  add("events", 1000, RecordEvents);
  add("capture", 2000, CaptureOrReplay, false);
  add("replay", 2000, CaptureOrReplay, true);
  add("messages", 500, SendBatch, 1U);
  add("own_messages", 500, SendBatch, 0U);
}

}  // namespace

void AddScaleFigure(const std::string& name, int usual_count, const ScaledJob& job) {
  const auto at = [&](int count) {
    return [=](benchmark::State& state) {
      while (state.KeepRunning())
        state.counters["figure"] = static_cast<double>(job(count).count()) / count;
    };
  };
  AddFigure({.name = "scale_" + name,
             .comparison = Comparison::kCounterRatio,
             .target = kMostGrowth,
             .ours = at(10 * usual_count),
             .baseline = at(usual_count),
             .unit = "ns/item",
             .iterations = 1});
}

int TimeValidatedJob(const std::string& name, int count) {
  std::puts(std::to_string(ValidatedJobs().at(name).job(count).count()).c_str());
  return 0;
}

void AddScaleFigures() {
  AddDeviceFigures("cpu");
  AddDeviceFigures("sim");
  AddScaleFigure("wrap_many_streams", 100,
                 [](int count) { return WrapStreams(Device("sim"), count, count); });
  AddScaleFigure("wrap_one_stream", 100,
                 [](int count) { return WrapStreams(Device("sim"), count, 1); });
  for (const auto& entry : ValidatedJobs()) {
    AddScaleFigure("validated_" + entry.first, entry.second.usual_count,
                   [name = entry.first](int count) { return ValidateInChild(name, count); });
  }
  AddScaleFigure("trace_events", 20'000, [](int count) { return ReplayTrace(count, 0); });
  AddScaleFigure("trace_events_lagging", 20'000,
                 [](int count) { return ReplayTrace(count, 1000); });
}

}  // namespace polydev::bench
