// A device's memory cache, and private pools.
#ifndef POLYDEV_CXX_ALLOCATOR_HPP_
#define POLYDEV_CXX_ALLOCATOR_HPP_

#include <cstdint>
#include <exception>
#include <string>
#include <vector>

#include <polydev/cxx/device.hpp>

namespace polydev {
inline namespace POLYDEV_CXX_RELEASE {

class Pool : public detail::Handle<Pool, polydev_pool, &polydev_api::pool_retain,
                                   &polydev_api::pool_release> {
 public:
  static Pool Create(Device device = {}) {
    auto desc = Sized<polydev_pool_desc>();
    desc.device = device.get();
    return Make(Api().pool_create, &desc);
  }
};

class Allocator {
 public:
  explicit Allocator(Device device = {}) : device_(device.get()) {}

  polydev_memory_stats stats() const {
    auto stats = Sized<polydev_memory_stats>();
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
    return detail::Gather<polydev_memory_block>(Api().memory_snapshot, device_);
  }
  std::string Summary() const {
    return detail::Gather<std::string, char>(Api().memory_summary, device_).at(0);
  }

  void StartRecording(uint64_t most = 1000000, uint32_t flags = 0) const {
    Check(Api().memory_set_recording(device_, most, flags));
  }
  void StopRecording() const { Check(Api().memory_set_recording(device_, 0, 0)); }
  std::vector<polydev_memory_record> records() const {
    return detail::Gather<polydev_memory_record>(Api().memory_records, device_);
  }
  void SaveTrace(const std::string& path) const {
    Check(Api().memory_save_trace(device_, detail::CString(path)));
  }

 private:
  polydev_device* device_;
};

}  // namespace POLYDEV_CXX_RELEASE
}  // namespace polydev

#endif  // POLYDEV_CXX_ALLOCATOR_HPP_
