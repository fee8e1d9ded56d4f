// The job's standard output and standard error.
#ifndef POLYDEV_TOOLS_LAUNCH_OUTPUT_H_
#define POLYDEV_TOOLS_LAUNCH_OUTPUT_H_

#include <array>
#include <optional>
#include <string>
#include <vector>
#include "tools/launch/relay.h"

namespace polydev::launch {

// The job's relays: one for standard error, and with --label one for standard output. If both go to
// the same file or terminal they share a relay, and each rank has one pipe for both, which keeps
// its lines in the order in which it wrote them.
class Output {
 public:
  explicit Output(bool label);

  // Returns the rank's standard output and standard error. Without --label both are empty, and the
  // rank inherits the launcher's.
  std::array<File, 2> AddRank(uint32_t rank);
  // Starts the threads. Call it after the last fork.
  void Start();

  // Queues one of the launcher's own messages, and never blocks.
  void Say(const std::string& message) { errors_.Say("polydev: " + message); }
  void Resize();
  void Flush();

  bool labelled() const { return label_; }
  bool flushed() const;
  bool idle() const;
  // Returns 0 if all output was written, else the exit status that reports the loss.
  int status() const;

 private:
  const bool label_;
  Relay errors_;
  std::optional<Relay> results_;
  std::vector<Relay*> relays_ = {&errors_};
};

}  // namespace polydev::launch

#endif  // POLYDEV_TOOLS_LAUNCH_OUTPUT_H_
