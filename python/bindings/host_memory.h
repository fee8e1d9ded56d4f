// Keeps queued work in order with other libraries that share a tensor's host memory.
#ifndef POLYDEV_PYTHON_BINDINGS_HOST_MEMORY_H_
#define POLYDEV_PYTHON_BINDINGS_HOST_MEMORY_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <polydev/polydev.hpp>
#include <set>
#include <vector>

namespace polydev::python {

// One allocation in the host's memory, which all its views have in common.
//
// DLPack has no streams for the host: a library such as NumPy reads and writes whenever it likes.
// So sharing the memory first waits for the work that has used it, and from then on each operation
// on the memory has ended when its call returns. Until then, this only notes which streams to wait
// for.
class HostMemory : public std::enable_shared_from_this<HostMemory> {
 public:
  // Both may wait, so call them without the GIL.
  void Share();
  // Call this after queueing work that uses the memory.
  void AfterUse(const Stream& stream);

 private:
  std::atomic<bool> shared_ = false;
  std::atomic<polydev_stream*> latest_ = nullptr;  // One of `streams_`. It spares the lock.
  std::mutex mutex_;
  std::vector<Stream> streams_;
};

// The host memory that a graph's work uses, so that a replay can count as a use.
class CapturedUses {
 public:
  CapturedUses() = default;
  CapturedUses(const CapturedUses&) = delete;
  CapturedUses& operator=(const CapturedUses&) = delete;
  ~CapturedUses() { Close(); }

  // Between these two, it collects the memory of all captured work. With several captures under way
  // that is more than its graph uses, which costs only a needless wait.
  void Open();
  void Close();

  void AfterReplay(const Stream& stream) const;

 private:
  friend HostMemory;

  std::set<std::weak_ptr<HostMemory>, std::owner_less<>> memory_;
};

}  // namespace polydev::python

#endif  // POLYDEV_PYTHON_BINDINGS_HOST_MEMORY_H_
