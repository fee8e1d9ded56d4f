// One rank's process, and its output.
#ifndef POLYDEV_TOOLS_LAUNCH_RANK_H_
#define POLYDEV_TOOLS_LAUNCH_RANK_H_

#include <sys/types.h>
#include <array>
#include <csignal>
#include "tools/launch/launch.h"

namespace polydev::launch {

// Passes a pipe's lines on, each behind a label.
class Relay {
 public:
  Relay() = default;
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() { Close(); }

  // Returns the pipe's other end.
  int Open(int to, std::string label);
  int from() const { return from_; }  // -1 unless it is open.
  // Takes some of what has come.
  void Pump();

 private:
  void Write(size_t size);
  void Close();

  int from_ = -1;
  int to_ = -1;
  std::string label_;
  std::string pending_;
};

class Rank {
 public:
  // `mask` is the signal mask that it starts with.
  Rank(const Options& options, uint32_t local_rank, const std::string& job, const sigset_t& mask);

  uint32_t number() const { return number_; }
  pid_t process() const { return process_; }
  std::array<Relay, 2>& relays() { return relays_; }
  // It reaches the rank's own children too.
  void Signal(int signal) const { kill(-process_, signal); }

  bool running = true;

 private:
  const uint32_t number_;
  pid_t process_;
  std::array<Relay, 2> relays_;
};

}  // namespace polydev::launch

#endif  // POLYDEV_TOOLS_LAUNCH_RANK_H_
