// The timetable for ending a job.
#ifndef POLYDEV_TOOLS_LAUNCH_SHUTDOWN_H_
#define POLYDEV_TOOLS_LAUNCH_SHUTDOWN_H_

#include <optional>
#include <string>
#include <vector>
#include "tools/launch/processes.h"
#include "tools/launch/system.h"

namespace polydev::launch {

// Decides when the remaining processes of a job get SIGTERM and SIGKILL.
//
// After a plain failure they get SIGTERM at once, and SIGKILL 10 s later. But if the job has been
// sent a signal, the first rank to end has probably just obeyed it, and the others are saving their
// state. They are then left alone for 20 s more, and nobody gets SIGTERM a second time. A signal
// alone starts no shutdown, since the ranks may handle it and go on.
class Shutdown {
 public:
  // `grace` replaces both periods.
  explicit Shutdown(std::optional<double> grace);

  // Records a signal that the job has been sent.
  void NoteSignal(int signal, Clock::time_point now);
  // Returns the latest signal that asked the job to end, or 0 if there was none lately.
  int RecentRequest(Clock::time_point now) const;

  // Starts the timetable, and returns it as a phrase for the user.
  std::string Begin(Clock::time_point now);
  bool begun() const { return kill_at_.has_value(); }
  // Brings SIGTERM forward if none of the remaining processes can have noticed the signal.
  void Review(const std::vector<Process>& remaining, Clock::time_point now);
  // Sends SIGTERM now, unless the job has had it, and SIGKILL within 2 s. Whoever kills the
  // launcher expects the job's devices and ports to be free soon.
  void Hurry(Clock::time_point now);
  // Moves the timetable back by the time for which the job was paused.
  void Postpone(Clock::duration pause);

  // Returns the signal that is to be sent now, or 0. SIGKILL repeats, to catch new children.
  int TakeDue(Clock::time_point now);
  std::optional<Clock::time_point> next_due() const { return term_at_ ? term_at_ : kill_at_; }
  uint32_t kills() const { return kills_; }
  // Whether SIGKILL has been tried for so long that what remains is stuck, as in a driver.
  bool gave_up() const;

 private:
  const std::chrono::duration<double> after_signal_;
  const std::chrono::duration<double> after_term_;
  bool signalled_ = false;
  bool only_keyboard_ = true;  // The signals so far were SIGINT or SIGQUIT.
  bool got_term_ = false;
  int request_ = 0;
  Clock::time_point requested_at_;
  std::optional<Clock::time_point> term_at_;
  std::optional<Clock::time_point> kill_at_;
  uint32_t kills_ = 0;
};

}  // namespace polydev::launch

#endif  // POLYDEV_TOOLS_LAUNCH_SHUTDOWN_H_
