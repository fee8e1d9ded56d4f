#include "tools/launch/shutdown.h"

#include <algorithm>
#include <sstream>
#include "tools/launch/signals.h"

namespace polydev::launch {
namespace {

constexpr std::chrono::milliseconds kBetweenKills(50);
constexpr Clock::duration kLongestHurry = std::chrono::seconds(2);
constexpr uint32_t kMostKills = 100;

}  // namespace

Shutdown::Shutdown(std::optional<double> grace)
    : after_signal_(grace.value_or(20)), after_term_(grace.value_or(10)) {}

void Shutdown::NoteSignal(int signal, Clock::time_point now) {
  if (!IsFatal(signal)) return;
  signalled_ = true;
  only_keyboard_ &= signal == SIGINT || signal == SIGQUIT;
  if (signal == SIGTERM) {
    got_term_ = true;
    term_at_.reset();
  }
  if (AsksToEnd(signal)) {
    request_ = signal;
    requested_at_ = now;
  }
}

int Shutdown::RecentRequest(Clock::time_point now) const {
  return now - requested_at_ <= after_signal_ + after_term_ + std::chrono::seconds(1) ? request_
                                                                                      : 0;
}

std::string Shutdown::Begin(Clock::time_point now) {
  const auto quiet = after_signal_ * (signalled_ ? 1 : 0);
  if (!got_term_) term_at_ = now + std::chrono::ceil<Clock::duration>(quiet);
  kill_at_ = now + std::chrono::ceil<Clock::duration>(quiet + after_term_);
  std::ostringstream plan;
  if (signalled_) {
    plan << "the rest of the job has " << (got_term_ ? quiet + after_term_ : quiet).count()
         << " s to end (see --grace)";
  } else {
    plan << "stopping the job";
  }
  return plan.str();
}

void Shutdown::Review(const std::vector<Process>& remaining, Clock::time_point now) {
  // A shell script starts its background commands with these two signals ignored.
  const auto in_background = [](const Process& process) {
    return process.Ignores(SIGINT) && process.Ignores(SIGQUIT);
  };
  if (term_at_ && only_keyboard_ && std::ranges::all_of(remaining, in_background)) term_at_ = now;
}

void Shutdown::Hurry(Clock::time_point now) {
  if (begun() ? term_at_.has_value() : !got_term_) term_at_ = now;
  KeepEarlier(kill_at_,
              now + std::min(std::chrono::ceil<Clock::duration>(after_term_), kLongestHurry));
}

void Shutdown::Postpone(Clock::duration pause) {
  if (term_at_) *term_at_ += pause;
  if (kill_at_ && kills_ == 0) *kill_at_ += pause;
}

int Shutdown::TakeDue(Clock::time_point now) {
  if (const auto due = next_due(); !due || *due > now) return 0;
  if (std::exchange(term_at_, std::nullopt)) return SIGTERM;
  kill_at_ = now + kBetweenKills;
  ++kills_;
  return SIGKILL;
}

bool Shutdown::gave_up() const { return kills_ > kMostKills; }

}  // namespace polydev::launch
