#include "tools/launch/system.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>
#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iterator>
#include <limits>
#include <string>
#include <string_view>
#include <system_error>

namespace polydev::launch {

void FailSystem(const char* what) { throw std::system_error(errno, std::generic_category(), what); }

File::File(int number, const char* what) : number_(number) {
  if (number < 0) FailSystem(what);
}

File& File::operator=(File&& other) noexcept {
  File taken(std::move(other));
  std::swap(number_, taken.number_);
  return *this;
}

File::~File() {
  if (number_ >= 0) close(number_);
}

std::array<File, 2> MakePipe() {
  std::array ends = {-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) FailSystem("cannot make a pipe");
  return {File(ends[0], ""), File(ends[1], "")};
}

std::array<File, 2> MakeChannel() {
  std::array ends = {-1, -1};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    FailSystem("cannot make a socket");
  return {File(ends[0], ""), File(ends[1], "")};
}

File WatchSignals(const sigset_t& signals) {
  return {signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "cannot watch signals"};
}

int MillisecondsUntil(std::optional<Clock::time_point> moment, Clock::time_point now) {
  if (!moment) return -1;
  const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(*moment - now).count();
  return static_cast<int>(std::clamp<int64_t>(left, 0, std::numeric_limits<int>::max()));
}

void KeepEarlier(std::optional<Clock::time_point>& earliest, Clock::time_point moment) {
  earliest = std::min(earliest.value_or(moment), moment);
}

void Rename(const char* name) {
  prctl(PR_SET_NAME, name);
  // The kernel shows the memory of main's arguments, which starts with the program's name.
  std::ifstream shown("/proc/self/cmdline");
  const std::string line(std::istreambuf_iterator<char>(shown), {});
  // If an interpreter such as ld.so comes first, that memory starts somewhere else.
  if (line.empty() || line.substr(0, line.find('\0')) != program_invocation_name) return;
  std::fill_n(program_invocation_name, line.size(), '\0');
  std::string_view(name).copy(program_invocation_name, line.size() - 1);
}

}  // namespace polydev::launch
