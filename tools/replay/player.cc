#include "tools/replay/player.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>

namespace polydev::replay {
namespace {

using Clock = std::chrono::steady_clock;

// Stands in for the work of a trace's events, with host functions that wait for the host.
class Brake {
 public:
  Brake(const std::vector<Stream>& streams, uint64_t lag) : streams_(streams), lag_(lag) {
    for (const auto& [name, support] : streams[0].device().capabilities()) {
      if (name == "stream") native_streams_ = support == POLYDEV_NATIVE;
      if (name == "host_function" && native_streams_ && support != POLYDEV_NATIVE) {
        throw Error(
            POLYDEV_UNSUPPORTED,
            "a lag needs host functions that do not block their caller, which this device lacks");
      }
    }
  }
  Brake(const Brake&) = delete;
  Brake& operator=(const Brake&) = delete;
  ~Brake() { Allow(UINT64_MAX); }

  // The lag is kept to within this many events, 2% of it.
  uint64_t stride() const { return std::max<uint64_t>(lag_ / 50, 1); }

  // Holds the streams at `event`, and lets them come up to the lag.
  void Before(uint64_t event) {
    const uint64_t gate = event / stride() + 1;
    for (const Stream& stream : streams_) {
      stream.CallHost([shared = shared_, gate] { shared->Arrive(gate); });
    }
    const uint64_t open = (event - std::min(event, lag_)) / stride();
    Allow(open);
    while (shared_->arrivals < (open + 1) * streams_.size()) {
      std::this_thread::yield();
      for (const Stream& stream : streams_) stream.Query();  // Throws if it will never arrive.
    }
  }

 private:
  struct Shared {
    // A host that stands still is waiting for memory, so the device goes on, as a real one would.
    void Arrive(uint64_t gate) {
      std::unique_lock lock(mutex);
      ++arrivals;
      while (open < gate && stalled_at != moves) {
        const uint64_t seen = moves;
        if (!moved.wait_for(lock, std::chrono::milliseconds(100), [&] { return moves != seen; }))
          stalled_at = seen;
      }
    }

    std::atomic<uint64_t> arrivals = 0;
    std::mutex mutex;
    std::condition_variable moved;
    uint64_t open = 0;  // The gates up to this one.
    uint64_t moves = 0;
    uint64_t stalled_at = UINT64_MAX;
  };

  void Allow(uint64_t gate) {
    const std::lock_guard guard(shared_->mutex);
    shared_->open = gate;
    ++shared_->moves;
    shared_->moved.notify_all();
  }

  const std::vector<Stream>& streams_;
  const uint64_t lag_;
  bool native_streams_ = false;
  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

uint64_t DriverCalls(const polydev_memory_stats& stats) {
  return stats.page_operations + stats.segment_operations;
}

}  // namespace

Player::Player(const Trace& trace, Device device)
    : trace_(trace), streams_{Stream::Default(device)}, live_(trace.slots) {
  while (streams_.size() < trace.streams) streams_.push_back(Stream::Create(device));
}

void Player::Play(size_t begin, size_t end) {
  polydev_buffer_desc desc = {.size = sizeof desc};
  for (const Step& step : std::span(trace_.steps).subspan(begin, end - begin)) {
    if (!step.allocates) {
      api_.buffer_release(std::exchange(live_[step.slot], nullptr));
      continue;
    }
    desc.bytes = step.bytes;
    desc.stream = streams_[step.stream].get();
    if (const polydev_status status = api_.buffer_create(&desc, &live_[step.slot]);
        status != POLYDEV_OK) {
      const std::string message = api_.last_error();
      throw Error(status, "line " + std::to_string(trace_.lines[&step - trace_.steps.data()]) +
                              message.substr(message.find(": ")));
    }
  }
}

void Player::ReleaseAll() {
  for (polydev_buffer*& buffer : live_) api_.buffer_release(std::exchange(buffer, nullptr));
}

Result Replay(const Trace& trace, Device device, uint64_t lag) {
  const Allocator allocator(device);
  allocator.EmptyCache();
  allocator.ResetPeaks();
  Player player(trace, device);
  std::optional<Brake> brake;
  if (lag != 0) brake.emplace(player.streams(), lag);

  Clock::duration time{};
  const auto play = [&](size_t begin, size_t end) {
    while (begin < end) {
      if (brake && begin % brake->stride() == 0) brake->Before(begin);
      const size_t stop =
          brake ? std::min(end, begin + brake->stride() - begin % brake->stride()) : end;
      const Clock::time_point start = Clock::now();
      player.Play(begin, stop);
      time += Clock::now() - start;
      begin = stop;
    }
    return allocator.stats();
  };
  const size_t count = trace.steps.size();
  const polydev_memory_stats middle = play(0, count / 2);
  const polydev_memory_stats last = play(count / 2, count);
  const auto allocations =
      std::ranges::count(std::span(trace.steps).subspan(count / 2), true, &Step::allocates);
  return {
      .peak_reserved = last.peak_reserved,
      .ns_per_event = count != 0 ? std::chrono::duration<double, std::nano>(time).count() /
                                       static_cast<double>(count)
                                 : 0,
      .page_ops_last_half =
          allocations != 0 ? 1000.0 * static_cast<double>(DriverCalls(last) - DriverCalls(middle)) /
                                 static_cast<double>(allocations)
                           : 0,
  };
}

}  // namespace polydev::replay
