#include "tools/bench/allocator_scale.h"

#include <chrono>
#include <future>
#include <polydev/polydev.hpp>
#include <vector>
#include "tools/bench/scale.h"

namespace polydev::bench {
namespace {

using std::chrono::nanoseconds;

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = 1024 * kKiB;

// One job's buffers and streams on `sim`, which starts with an empty cache.
struct Job {
  Job() { Allocator(device).EmptyCache(); }

  // Times `count` calls of `step`.
  template <class Step>
  static nanoseconds Time(int count, const Step& step) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < count; ++i) step(i);
    return std::chrono::steady_clock::now() - start;
  }

  // Leaves `count` free blocks of `bytes` in the stream's cache, with a live one after each.
  void Fragment(int count, uint64_t bytes) {
    std::vector<Buffer> freed;
    for (int i = 0; i < count; ++i) {
      freed.push_back(stream.Allocate(bytes));
      kept.push_back(stream.Allocate(bytes));
    }
  }

  // Keeps a stream busy until the job ends.
  void Hold(const Stream& busy) const {
    busy.CallHost([ended = ended] { ended.wait(); });
  }

  const Device device{"sim:0"};
  const Stream stream = Stream::Create(device);
  std::vector<Buffer> kept;
  std::promise<void> end;  // Its destruction ends the waits.
  const std::shared_future<void> ended = end.get_future();
};

// Pinned memory comes in segments on any device.
nanoseconds NewSegments(int count) {
  Job job;
  return Job::Time(count, [&](int) { job.kept.push_back(Buffer::Pinned(job.device, kMiB)); });
}

nanoseconds MissesAmongFragments(int count, bool busy) {
  Job job;
  if (busy) job.Hold(job.stream);
  job.Fragment(count, 64 * kKiB);
  const Stream other = Stream::Create(job.device);
  return Job::Time(count, [&](int) { job.kept.push_back(other.Allocate(192 * kKiB)); });
}

nanoseconds PageMoves(int count) {
  Job job;
  job.Fragment(count, 2 * kMiB);
  return Job::Time(count / 2, [&](int) { job.kept.push_back(job.stream.Allocate(4 * kMiB)); });
}

nanoseconds EmptyingFragments(int count) {
  Job job;
  job.Fragment(count, 2 * kMiB);
  return Job::Time(1, [&](int) { Allocator(job.device).EmptyCache(); });
}

nanoseconds StatisticsAmongFragments(int count) {
  Job job;
  job.Fragment(count, 2 * kMiB);
  return Job::Time(count, [&](int) { Allocator(job.device).stats(); });
}

// Each stream releases a buffer that it has allocated, or that it has only used.
nanoseconds BusyStreams(int count, bool only_used) {
  std::vector<Stream> streams(count);
  Job job;
  for (Stream& stream : streams) {
    stream = Stream::Create(job.device);
    job.Hold(stream);
  }
  return Job::Time(count, [&](int i) {
    streams[i].RecordUse((only_used ? job.stream : streams[i]).Allocate(2 * kMiB));
  });
}

nanoseconds Pools(int count) {
  Job job;
  return Job::Time(
      count, [&](int) { job.kept.push_back(job.stream.Allocate(256, Pool::Create(job.device))); });
}

// Each graph keeps a result. `pool_of` gives a graph's pool id.
nanoseconds Graphs(int count, uint64_t (*pool_of)(int)) {
  Job job;
  std::vector<Graph> graphs(count);
  return Job::Time(count, [&](int i) {
    graphs[i] = Graph::Capture(
        job.stream, [&] { job.kept.push_back(job.stream.Allocate(256)); }, 0, pool_of(i));
  });
}

nanoseconds BuffersInOneGraph(int count) {
  Job job;
  nanoseconds time{};
  Graph::Capture(job.stream, [&] {
    time = Job::Time(count,
                     [&](int i) { job.kept.push_back(job.stream.Allocate(256 * (1 + i % 64))); });
  });
  return time;
}

}  // namespace

void AddAllocatorScaleFigures() {
  AddScaleFigure("alloc_segments", 500, NewSegments);
  AddScaleFigure("alloc_among_finished_blocks", 2'500,
                 [](int count) { return MissesAmongFragments(count, false); });
  AddScaleFigure("alloc_among_busy_blocks", 2'500,
                 [](int count) { return MissesAmongFragments(count, true); });
  AddScaleFigure("alloc_page_moves", 500, PageMoves);
  AddScaleFigure("alloc_empty_cache", 500, EmptyingFragments);
  AddScaleFigure("alloc_statistics", 500, StatisticsAmongFragments);
  AddScaleFigure("alloc_on_busy_streams", 64, [](int count) { return BusyStreams(count, false); });
  AddScaleFigure("alloc_held_by_busy_streams", 64,
                 [](int count) { return BusyStreams(count, true); });
  AddScaleFigure("alloc_pools", 300, Pools);
  AddScaleFigure("alloc_graphs_with_own_pools", 300,
                 [](int count) { return Graphs(count, [](int i) -> uint64_t { return i + 1; }); });
  AddScaleFigure("alloc_graphs_in_one_pool", 300,
                 [](int count) { return Graphs(count, [](int) -> uint64_t { return 1; }); });
  AddScaleFigure("alloc_in_one_graph", 5'000, BuffersInOneGraph);
}

}  // namespace polydev::bench
