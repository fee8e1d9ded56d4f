// The product's side of a program.
#ifndef POLYDEV_TESTS_MODEL_MACHINE_H_
#define POLYDEV_TESTS_MODEL_MACHINE_H_

#include <array>
#include <atomic>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <polydev/polydev.hpp>
#include <string>
#include <vector>

#include "tests/model/program.h"

namespace polydev::test::model {

// Holds the streams, buffers, events, graphs and groups that a program names, and turns each step
// into calls of the public API. It judges nothing.
class Machine {
 public:
  Machine(const Platform& platform, const Program& program);

  Answer Execute(const Step& step);
  // The message of the step's last error, if it had one.
  const std::string& message() const { return message_; }
  // How often each host function has run, by its step's id.
  std::map<uint32_t, int> calls() const;

 private:
  polydev_status Try(const std::function<void()>& call);
  // Makes a call for each rank in turn, and stops at a rank whose call is refused.
  Answer TryForEachRank(const Step& step, const std::function<void(size_t)>& call);

  void Call(const Step& step);
  void CallHost(const Step& step);
  std::shared_ptr<std::atomic<int>> CounterFor(const Step& step);
  void CallBadly(const Step& step);
  Collective Sum(const Step& step, size_t index);
  Answer AllReduce(const Step& step);
  void Begin(const Step& step);
  Answer End();
  Answer Read(int buffer);

  const Platform& platform_;
  std::vector<Device> devices_;
  std::vector<Stream> readers_;  // By device. Only the host's reads use them.
  std::array<Stream, kStreams> streams_;
  std::array<Buffer, kBuffers> buffers_;
  std::array<Event, kEvents> events_;
  std::array<std::vector<Group>, 2> groups_;        // Only those that the program names.
  std::array<std::vector<Graph>, kGraphs> graphs_;  // With one for each rank.
  int captured_graph_ = 0;

  std::promise<void> gates_;
  std::shared_future<void> gates_opened_ = gates_.get_future();
  std::map<uint32_t, std::shared_ptr<std::atomic<int>>> calls_;
  std::string message_;
};

}  // namespace polydev::test::model

#endif  // POLYDEV_TESTS_MODEL_MACHINE_H_
