// What can be queued on a stream, and the memory that it touches.
#ifndef POLYDEV_CORE_STREAM_OPERATION_H_
#define POLYDEV_CORE_STREAM_OPERATION_H_

#include <polydev/types.h>

#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

namespace polydev::core {

class Device;
class Queue;
class Resource;

struct Range {
  Device* device;  // Null for host memory, which `cpu` buffers and pinned buffers are too.
  uint64_t address;
  uint64_t size;
  Resource* resource;  // What must outlive the work. Null if that is the caller's concern.
};

inline bool Overlap(const Range& a, const Range& b) {
  return a.device == b.device && a.address < b.address + b.size && b.address < a.address + a.size;
}

struct Access {
  Range range;
  uint32_t mode;  // POLYDEV_ARG_READ, POLYDEV_ARG_WRITE or both.
};

// Made on the submitter's stack. A native queue runs it there and then; a worker's queue moves it
// into its own storage and runs it later.
class Operation {
 public:
  // The most that `stored_size` may be.
  static constexpr size_t kLargest = size_t{16} * 1024;

  virtual ~Operation() = default;

  virtual const char* name() const = 0;
  virtual bool is_kernel() const { return false; }
  // Whether it may hold its stream for any length of time.
  virtual bool may_block() const { return false; }

  // Calls its hooks with `queue.handle()`, which either queues the work or, if null, does it. In a
  // graph it runs again and again, on any of its device's queues.
  virtual void Run(Queue& queue) = 0;

  // `storage` has `stored_size` bytes, aligned to 8. What it makes borrows nothing of the caller's.
  virtual size_t stored_size() const = 0;
  virtual void MoveTo(std::byte* storage) noexcept = 0;

 protected:
  Operation() = default;
  Operation(Operation&&) = default;
};

// For an operation whose members are all that it needs.
template <class Derived>
class PlainOperation : public Operation {
 public:
  size_t stored_size() const final { return sizeof(Derived); }
  void MoveTo(std::byte* storage) noexcept final {
    static_assert(alignof(Derived) <= 8);
    new (storage) Derived(std::move(static_cast<Derived&>(*this)));
  }
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_OPERATION_H_
