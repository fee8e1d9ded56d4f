// A device's memory cache, and private pools.
#ifndef POLYDEV_CXX_ALLOCATOR_HPP_
#define POLYDEV_CXX_ALLOCATOR_HPP_

#include <cstdint>
#include <exception>
#include <string>
#include <vector>

#include <polydev/cxx/device.hpp>

namespace polydev {

class Pool : public detail::Handle<Pool, polydev_pool, &polydev_api::pool_retain,
                                   &polydev_api::pool_release> {
 public:
  static Pool Create(Device device = {}) { return Make(Api().pool_create, device.get()); }
};

class Allocator {
 public:
  explicit Allocator(Device device = {}) : device_(device.get()) {}

  polydev_memory_stats stats() const {
    auto stats = detail::Sized<polydev_memory_stats>();
    Check(Api().memory_describe(device_, &stats));
    return stats;
  }

  void ResetPeaks(uint32_t flags = POLYDEV_PEAK_ALLOCATED | POLYDEV_PEAK_RESERVED) const {
    Check(Api().memory_reset_peaks(device_, flags));
  }

  // Returns false if some memory was still in use when the time was up.
  bool EmptyCache(Timeout timeout = kForever) const {
    return detail::IsReady(Api().memory_empty_cache(device_, detail::Nanoseconds(timeout)));
  }

  // Returns the bytes that were moved.
  uint64_t Compact() const {
    uint64_t moved = 0;
    Check(Api().memory_compact(device_, &moved));
    return moved;
  }

  std::vector<polydev_memory_block> Snapshot() const {
    return Gather<polydev_memory_block>(Api().memory_snapshot);
  }
  std::string Summary() const { return Gather<std::string, char>(Api().memory_summary).at(0); }

  void StartRecording(uint64_t most = 1000000) const {
    Check(Api().memory_set_recording(device_, most));
  }
  void StopRecording() const { Check(Api().memory_set_recording(device_, 0)); }
  std::vector<polydev_memory_record> records() const {
    return Gather<polydev_memory_record>(Api().memory_records);
  }
  void SaveTrace(const std::string& path) const {
    Check(Api().memory_save_trace(device_, detail::CString(path)));
  }

 private:
  // Copies what a function of the C API shows its visitor.
  template <class Item, class Shown = Item, class Function>
  std::vector<Item> Gather(Function function) const {
    struct Gathered {
      std::vector<Item> items;
      std::exception_ptr failure;  // No exception may pass through the library.
    } gathered;
    const auto visit = [](void* data, const Shown* shown) {
      Gathered& so_far = *static_cast<Gathered*>(data);
      try {
        if constexpr (std::is_same_v<Shown, char>) {
          so_far.items.emplace_back(shown);
        } else {
          so_far.items.push_back(*shown);
        }
      } catch (...) {
        so_far.failure = std::current_exception();
      }
    };
    Check(function(device_, visit, &gathered));
    if (gathered.failure) std::rethrow_exception(gathered.failure);
    return std::move(gathered.items);
  }

  polydev_device* device_;
};

}  // namespace polydev

#endif  // POLYDEV_CXX_ALLOCATOR_HPP_
