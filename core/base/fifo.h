// A first-in, first-out list that stops allocating once it has reached its largest length.
#ifndef POLYDEV_CORE_BASE_FIFO_H_
#define POLYDEV_CORE_BASE_FIFO_H_

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace polydev::core {

// std::deque would allocate a block each time that its contents have moved on by one.
template <class T>
class Fifo {
 public:
  bool empty() const { return first_ == items_.size(); }
  std::span<T> items() { return std::span(items_).subspan(first_); }
  std::span<const T> items() const { return std::span(items_).subspan(first_); }
  T& front() { return items_[first_]; }
  T& back() { return items_.back(); }

  // After this, one Push cannot throw.
  void Reserve() {
    if (items_.size() < items_.capacity()) return;
    if (2 * first_ <= items_.size()) items_.reserve(2 * items_.size() + 4);
    items_.erase(items_.begin(), items_.begin() + std::exchange(first_, 0));
  }
  void Push(T item) {
    Reserve();
    items_.push_back(std::move(item));
  }
  T Pop() { return std::move(items_[first_++]); }

 private:
  std::vector<T> items_;
  size_t first_ = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_FIFO_H_
