// A sequence of a process group's operations, which run one after another on a thread of its own.
#ifndef POLYDEV_PYTHON_POLYDEV_TORCH_NATIVE_LANE_H_
#define POLYDEV_PYTHON_POLYDEV_TORCH_NATIVE_LANE_H_

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include "adapter.h"

namespace polydev::for_torch {

class Lane : public std::enable_shared_from_this<Lane> {
 public:
  struct Members {
    c10::intrusive_ptr<c10d::Store> store;  // Whose keys are this lane's alone.
    int rank;
    int size;
    std::chrono::milliseconds timeout;
  };

  struct Job {
    c10d::OpType type;
    c10::Device device;  // Of its tensors.
    std::vector<at::Tensor> results;
    std::function<void(Lane&)> run;  // Returns when the operation has ended.
  };

  explicit Lane(Members members);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane();

  // The job comes after the current stream's work. Unless it is `async`, it may run on this thread.
  c10::intrusive_ptr<c10d::Work> Submit(Job job, bool async);
  // The thread ends once its jobs have.
  void Close();
  // Waits until its jobs have ended.
  void Drain();
  void Abort();
  // Aborts the lanes that have unfinished jobs, and waits until no thread touches a tensor.
  static void StopAll();

  // For a job: the group for tensors of that kind. Its first use makes it, with the other ranks.
  const Group& GroupFor(c10::Device device);

 private:
  class Task;

  void Serve();
  void Run(Task& task);
  Group Connect(c10::Device device);

  const Members members_;
  const pid_t process_ = getpid();
  std::atomic<bool> aborted_ = false;
  std::atomic<int> unfinished_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<c10::intrusive_ptr<Task>> queue_;
  std::thread::id thread_;
  bool busy_ = false;
  bool closed_ = false;
  bool draining_ = false;
  std::map<c10::DeviceType, Group> groups_;
};

}  // namespace polydev::for_torch

#endif  // POLYDEV_PYTHON_POLYDEV_TORCH_NATIVE_LANE_H_
