#include "backends/common/driver/captured.h"

#include "backends/common/driver/waiting.h"

namespace polydev::backend::driver {

void Captured::AddCall(Stream& stream, std::function<polydev_status()> function, bool always) {
  const auto run = [](void* data) {
    const Call& call = *static_cast<Call*>(data);
    const Activity activity;
    if (!activity.allowed() || (!call.always && call.owner.outcome_ != POLYDEV_OK)) return;
    polydev_status none = POLYDEV_OK;
    call.owner.outcome_.compare_exchange_strong(none, call.function());
  };
  const std::lock_guard guard(mutex);
  calls_.push_back({*this, std::move(function), always});
  stream.Call(run, &calls_.back());
}

void Captured::Launch(Stream& stream, HostCalls& calls, Graph& graph) {
  if (calls_.empty()) {
    stream.Replay(graph);
    return;
  }
  calls.Queue(stream, [this] { return outcome_ = POLYDEV_OK; }, false);
  const auto report = [this]() -> polydev_status {
    const polydev_status outcome = outcome_.exchange(kSkipping);
    return outcome != kSkipping ? outcome : POLYDEV_OK;
  };
  stream.Replay(graph);
  calls.Queue(stream, report, true);
}

}  // namespace polydev::backend::driver
