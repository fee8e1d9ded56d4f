// Putting off the hooks that free or unmap. In real drivers those wait for the whole device, which
// breaks a capture.
#ifndef POLYDEV_CORE_DEVICE_FREES_H_
#define POLYDEV_CORE_DEVICE_FREES_H_

#include <functional>
#include "core/device/device.h"

namespace polydev::core {

// While any exists, the device frees nothing. The last one runs what was put off.
class FreesPaused {
 public:
  // Waits for the frees that are under way.
  explicit FreesPaused(Device& device);
  FreesPaused(const FreesPaused&) = delete;
  FreesPaused& operator=(const FreesPaused&) = delete;
  ~FreesPaused();

 private:
  Device& device_;
  const uint32_t generation_ = Generation();
};

// If it is granted, no pause begins while it exists.
class FreePermit {
 public:
  explicit FreePermit(Device& device);
  FreePermit(const FreePermit&) = delete;
  FreePermit& operator=(const FreePermit&) = delete;
  ~FreePermit();

  bool granted() const { return granted_; }

 private:
  Device& device_;
  bool granted_;
};

// Runs `free`, which must not throw, now or when the device's pauses have ended.
void WhenFreeingIsAllowed(Device& device, std::function<void()> free) noexcept;

}  // namespace polydev::core

#endif  // POLYDEV_CORE_DEVICE_FREES_H_
