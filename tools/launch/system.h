// The few system facilities that all of the launcher's processes use.
#ifndef POLYDEV_TOOLS_LAUNCH_SYSTEM_H_
#define POLYDEV_TOOLS_LAUNCH_SYSTEM_H_

#include <array>
#include <chrono>
#include <csignal>
#include <optional>
#include <utility>

namespace polydev::launch {

using Clock = std::chrono::steady_clock;

// Throws std::system_error for errno. `what` is a phrase such as "cannot start a rank".
[[noreturn]] void FailSystem(const char* what);

// Owns a file descriptor.
class File {
 public:
  File() = default;
  // Takes the result of a system call, and calls FailSystem(what) if the call failed.
  File(int number, const char* what);
  File(File&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  File& operator=(File&& other) noexcept;
  ~File();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// Returns the end to read from and the end to write to.
std::array<File, 2> MakePipe();
// Returns two connected sockets that keep messages apart.
std::array<File, 2> MakeChannel();
// Returns a descriptor from which the blocked `signals` are read without waiting.
File WatchSignals(const sigset_t& signals);

// Converts a moment into a timeout for poll(). Without a moment there is no limit.
int MillisecondsUntil(std::optional<Clock::time_point> moment, Clock::time_point now);
// Lowers `earliest` to `moment`.
void KeepEarlier(std::optional<Clock::time_point>& earliest, Clock::time_point moment);

// Replaces this process's name and command line, so that `pkill polydev` or `pkill -f train.py`
// does not hit it.
void Rename(const char* name);

}  // namespace polydev::launch

#endif  // POLYDEV_TOOLS_LAUNCH_SYSTEM_H_
