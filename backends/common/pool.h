// Native objects that are cheaper to keep than to make again.
#ifndef POLYDEV_BACKENDS_COMMON_POOL_H_
#define POLYDEV_BACKENDS_COMMON_POOL_H_

#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace polydev::backend {

template <class Item>
class Pool {
 public:
  std::optional<Item> Take() {
    const std::lock_guard guard(mutex_);
    if (items_.empty()) return std::nullopt;
    const Item item = items_.back();
    items_.pop_back();
    return item;
  }

  void Put(const Item& item) {
    const std::lock_guard guard(mutex_);
    items_.push_back(item);
  }

 private:
  std::mutex mutex_;
  std::vector<Item> items_;
};

}  // namespace polydev::backend

#endif  // POLYDEV_BACKENDS_COMMON_POOL_H_
