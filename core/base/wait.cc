#include "core/base/wait.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <thread>

#include "core/base/error.h"
#include "core/base/process.h"
#include "core/base/text.h"
#include "core/base/thread_state.h"

namespace polydev::core {
namespace {

constexpr uint64_t kLongestSleepNs = 20'000'000;
constexpr std::chrono::microseconds kSpinTime(50);
constexpr std::chrono::nanoseconds kLongestPause = std::chrono::milliseconds(1);

void CheckInterrupt() {
  ThreadState& thread = ThisThread();
  if (thread.interrupt == nullptr ||
      Clock::now() - thread.interrupt_asked < std::chrono::nanoseconds(kLongestSleepNs))
    return;
  if (thread.interrupt(thread.interrupt_data) != POLYDEV_OK)
    Fail(POLYDEV_INTERRUPTED, "the wait was interrupted");
  thread.interrupt_asked = Clock::now();
}

}  // namespace

Deadline::Deadline(uint64_t timeout_ns) : timeout_ns_(timeout_ns) {}

std::chrono::nanoseconds Deadline::NextSleep() const {
  if (Exiting()) FailExiting();
  const auto passed =
      static_cast<uint64_t>(std::chrono::nanoseconds(Clock::now() - start_).count());
  if (passed >= kLongestSleepNs) CheckInterrupt();
  return std::chrono::nanoseconds(
      std::min(timeout_ns_ - std::min(passed, timeout_ns_), kLongestSleepNs));
}

std::string Deadline::Describe() const {
  std::array<char, 32> digits{};
  const double seconds = static_cast<double>(timeout_ns_) / 1e9;
  const char* end =
      std::to_chars(digits.begin(), digits.end(), seconds, std::chars_format::fixed).ptr;
  return Concat(std::string_view(digits.data(), end), " s");
}

bool Backoff::Spin() {
  if (Clock::now() - start_ > kSpinTime) return false;
  std::this_thread::yield();
  return true;
}

void Backoff::Pause() {
  // A sixteenth of the time so far bounds what the sleep adds to the wait.
  if (!Spin()) std::this_thread::sleep_for(std::min((Clock::now() - start_) / 16, kLongestPause));
}

void Signal::Sleep(uint32_t seen) { SleepFor(seen, nullptr); }

void Signal::Sleep(uint32_t seen, std::chrono::nanoseconds most) {
  const timespec time = {most.count() / 1'000'000'000, most.count() % 1'000'000'000};
  SleepFor(seen, &time);
}

void Signal::SleepFor(uint32_t seen, const timespec* most) {
  sleepers_.fetch_add(1);
  syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, seen, most, nullptr, 0);
  sleepers_.fetch_sub(1);
}

void Signal::Notify() {
  state_.fetch_add(1);
  if (sleepers_.load() != 0) {
    syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
  }
}

}  // namespace polydev::core
