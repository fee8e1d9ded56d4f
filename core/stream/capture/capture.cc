#include "core/stream/capture/capture.h"

#include <mutex>
#include <vector>

namespace polydev::core {
namespace {

struct UnderWay {
  Lock lock;
  std::atomic<bool> any = false;
  std::vector<Ref<Capture>> captures;
};
constinit PerProcess<UnderWay> under_way;

template <class Wanted>
Ref<Capture> Find(const Wanted& wanted) {
  if (!Capture::AnyUnderWay()) return {};
  UnderWay& all = under_way.Get();
  const std::lock_guard guard(all.lock);
  for (const Ref<Capture>& capture : all.captures) {
    if (wanted(*capture)) return capture;
  }
  return {};
}

}  // namespace

bool Capture::AnyUnderWay() { return under_way.Get().any.load(std::memory_order_acquire); }

Ref<Capture> Capture::BegunByThisThread(const Device* device) {
  return Find([&](const Capture& capture) {
    return capture.begun_by_this_thread() && (device == nullptr || &capture.device() == device);
  });
}

void Capture::CheckModes(const Device& device) {
  const Ref<Capture> barring = Find([&](const Capture& capture) {
    return &capture.device() == &device &&
           (capture.mode() == POLYDEV_CAPTURE_GLOBAL ||
            (capture.mode() == POLYDEV_CAPTURE_THREAD_LOCAL && capture.begun_by_this_thread()));
  });
  if (!barring) return;
  device.Fail(POLYDEV_INVALID_STATE, "this call is barred during a capture in the ",
              barring->mode() == POLYDEV_CAPTURE_GLOBAL ? "global" : "thread-local",
              " mode; make it before or after, or capture in the relaxed mode");
}

void Capture::Register() {
  UnderWay& all = under_way.Get();
  const std::lock_guard guard(all.lock);
  all.captures.emplace_back(this);
  all.any = true;
}

void Capture::Unregister() noexcept {
  UnderWay& all = under_way.Get();
  const std::lock_guard guard(all.lock);
  std::erase_if(all.captures,
                [this](const Ref<Capture>& capture) { return capture.get() == this; });
  all.any = !all.captures.empty();
}

}  // namespace polydev::core
