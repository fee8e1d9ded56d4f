// The core's own streams, on `cpu`.
#include <sched.h>

#include <condition_variable>
#include <cstring>
#include <ctime>
#include <deque>
#include <mutex>
#include <polydev/polydev.hpp>
#include <thread>

#include "tools/bench/figures.h"

namespace polydev::bench {
namespace {

constexpr uint64_t kLargeBytes = uint64_t{64} << 20;
constexpr uint64_t kSmallBytes = 64;
constexpr int kSmallCopies = 100'000;

// Both sides of a figure copy between the same two buffers, whose pages exist.
struct Fixture {
  static const Fixture& Get() {
    static const Fixture fixture;
    return fixture;
  }

  Fixture() {
    stream.Fill(source, kLargeBytes, uint8_t{1});
    stream.Fill(destination, kLargeBytes, uint8_t{2});
    stream.Synchronize();
  }

  Device device{"cpu"};
  Stream stream = Stream::Create(device);
  Buffer source = Buffer::Allocate(device, kLargeBytes);
  Buffer destination = Buffer::Allocate(device, kLargeBytes);
};

// The usual way to write a worker: a deque of plain structs, with one lock and notify for each.
class DequeWorker {
 public:
  DequeWorker() : thread_([this] { Work(); }) {}
  ~DequeWorker() {
    Copy(nullptr, nullptr, 0);
    thread_.join();
  }

  void Copy(void* destination, const void* source, size_t size) {
    {
      const std::lock_guard guard(mutex_);
      jobs_.push_back({destination, source, size});
    }
    has_work_.notify_one();
  }

  void Synchronize() {
    std::unique_lock lock(mutex_);
    idle_.wait(lock, [this] { return jobs_.empty(); });
  }

 private:
  struct Job {
    void* destination;
    const void* source;
    size_t size;
  };

  void Work() {
    std::unique_lock lock(mutex_);
    for (;;) {
      has_work_.wait(lock, [this] { return !jobs_.empty(); });
      const Job job = jobs_.front();
      if (job.destination == nullptr) return;
      lock.unlock();
      std::memcpy(job.destination, job.source, job.size);
      lock.lock();
      jobs_.pop_front();
      if (jobs_.empty()) idle_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable idle_;
  std::deque<Job> jobs_;
  std::thread thread_;
};

void CopyOnStream(int copies) {
  const Fixture& f = Fixture::Get();
  for (int i = 0; i < copies; ++i) f.stream.Copy(f.destination, f.source, kSmallBytes);
  f.stream.Synchronize();
}

void CopyOnDeque(DequeWorker& worker, int copies) {
  void* destination = Fixture::Get().destination.data();
  const void* source = Fixture::Get().source.data();
  for (int i = 0; i < copies; ++i) worker.Copy(destination, source, kSmallBytes);
  worker.Synchronize();
}

template <class Round>
void Repeat(benchmark::State& state, const Round& round) {
  round();
  while (state.KeepRunning()) round();
}

// Cores differ in their memory bandwidth, so both sides of the large copy run it on the same one.
void PinToFirstCore() {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  int first = 0;
  while (!CPU_ISSET(first, &cores)) ++first;
  CPU_ZERO(&cores);
  CPU_SET(first, &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

void CopyLargeOnStream(benchmark::State& state) {
  const Fixture& f = Fixture::Get();
  const Stream stream = Stream::Create(f.device);
  stream.CallHost(PinToFirstCore);
  Repeat(state, [&] {
    stream.Copy(f.destination, f.source, kLargeBytes);
    stream.Synchronize();
  });
}

void CopyLargeDirectly(benchmark::State& state) {
  const Fixture& f = Fixture::Get();
  cpu_set_t before;
  sched_getaffinity(0, sizeof before, &before);
  PinToFirstCore();
  Repeat(state, [&] {
    benchmark::DoNotOptimize(std::memcpy(f.destination.data(), f.source.data(), kLargeBytes));
  });
  sched_setaffinity(0, sizeof before, &before);
}

// The processor time of the whole process in the 200 ms after `work`.
template <class Work>
void MeasureIdle(benchmark::State& state, const Work& work) {
  while (state.KeepRunning()) {
    work();
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    state.counters["figure"] = static_cast<double>(std::clock() - before) * 1e3 / CLOCKS_PER_SEC;
  }
}

}  // namespace

void AddStreamFigures() {
  using benchmark::State;
  AddFigure({.name = "copy_64MiB",
             .comparison = Comparison::kSpeedUp,
             .target = 0.95,
             .ours = CopyLargeOnStream,
             .baseline = CopyLargeDirectly,
             // Memory bandwidth drifts with the machine's load, so take many short turns.
             .iterations = 2,
             .repetitions = 101});
  AddFigure({.name = "100000_copies_of_64B",
             .comparison = Comparison::kSpeedUp,
             .target = 3,
             .ours = [](State& state) { Repeat(state, [] { CopyOnStream(kSmallCopies); }); },
             .baseline =
                 [](State& state) {
                   DequeWorker worker;
                   Repeat(state, [&] { CopyOnDeque(worker, kSmallCopies); });
                 }});
  AddFigure({.name = "idle_cpu_in_200ms",
             .comparison = Comparison::kCounter,
             .target = 1,
             .ours = [](State& state) { MeasureIdle(state, [] { CopyOnStream(1); }); },
             .baseline =
                 [](State& state) {
                   DequeWorker worker;
                   MeasureIdle(state, [&] { CopyOnDeque(worker, 1); });
                 },
             .unit = "ms",
             .iterations = 1});
}

}  // namespace polydev::bench
