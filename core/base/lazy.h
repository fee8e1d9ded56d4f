// State that is made at first use and never destroyed. Use these in place of a function's static
// variable, whose guard can deadlock a forked child and whose destructor would run at exit.
#ifndef POLYDEV_CORE_BASE_LAZY_H_
#define POLYDEV_CORE_BASE_LAZY_H_

#include <atomic>
#include <cstdint>

#include "core/base/lock.h"
#include "core/base/process.h"

namespace polydev::core {

// Made once, and inherited by forked children.
template <class T>
class Lazy {
 public:
  // If `make` throws, the next call tries again.
  template <class Make>
  T& Get(const Make& make) {
    if (T* value = Peek()) [[likely]]
      return *value;
    return Create(make);
  }

  // Null until it is made.
  T* Peek() const { return value_.load(std::memory_order_acquire); }

 private:
  template <class Make>
  [[gnu::noinline]] T& Create(const Make& make) {
    const std::lock_guard guard(lock_);
    if (Peek() == nullptr) value_.store(new T(make()), std::memory_order_release);
    return *Peek();
  }

  std::atomic<T*> value_ = nullptr;
  Lock lock_;
};

// Made once in each process: a forked child starts with a new T, and never touches its parent's.
template <class T>
class PerProcess {
 public:
  // The arguments are those of a new T.
  template <class... Args>
  T& Get(Args&... args) {
    Node* node = node_.load(std::memory_order_acquire);
    if (node != nullptr && node->generation == Generation()) [[likely]]
      return node->value;
    return Create(node, args...);
  }

 private:
  struct Node {
    uint32_t generation;
    Node* parents;  // Keeps leak checkers quiet.
    T value;
  };

  template <class... Args>
  [[gnu::noinline]] T& Create(Node* node, Args&... args) {
    auto* fresh = new Node{.generation = Generation(), .parents = node, .value = T(args...)};
    if (node_.compare_exchange_strong(node, fresh, std::memory_order_acq_rel)) return fresh->value;
    delete fresh;
    return node->value;
  }
  std::atomic<Node*> node_ = nullptr;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_LAZY_H_
