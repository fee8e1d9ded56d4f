// Devices, and the guard of the current one.
#ifndef POLYDEV_CXX_DEVICE_HPP_
#define POLYDEV_CXX_DEVICE_HPP_

#include <cstdint>
#include <string>
#include <vector>

#include <polydev/cxx/library.hpp>

namespace polydev {
inline namespace POLYDEV_CXX_RELEASE {

// A default-constructed one stands for whichever device is current when it is used.
class Device {
 public:
  Device() = default;
  explicit Device(polydev_device* device) : device_(device) {}
  explicit Device(const std::string& place) {
    Check(Api().device_find(detail::CString(place), &device_));
  }
  Device(const std::string& type, int32_t index) {
    Check(Api().device_get(detail::CString(type), index, &device_));
  }

  static Device Current() {
    Device device;
    Check(Api().device_current(&device.device_));
    return device;
  }

  static uint32_t Count(const std::string& type) {
    uint32_t count = 0;
    Check(Api().device_count(detail::CString(type), &count));
    return count;
  }

  polydev_device* get() const { return device_; }
  void MakeCurrent() const { Check(Api().device_set_current(device_, nullptr)); }

  polydev_device_properties properties() const {
    auto properties = Sized<polydev_device_properties>();
    Check(Api().device_describe(device_, &properties));
    return properties;
  }
  std::string name() const { return properties().place; }

  struct Capability {
    std::string name;
    uint32_t support;  // POLYDEV_NATIVE, POLYDEV_EMULATED or POLYDEV_ABSENT
  };
  std::vector<Capability> capabilities() const {
    std::vector<Capability> all;
    for (uint32_t index = 0;; ++index) {
      const char* capability = nullptr;
      uint32_t support = 0;
      Check(Api().device_capability(device_, index, &capability, &support));
      if (capability == nullptr) return all;
      all.push_back({capability, support});
    }
  }

  struct Memory {
    uint64_t free;
    uint64_t total;
  };
  Memory memory() const {
    Memory memory{};
    Check(Api().device_memory(device_, &memory.free, &memory.total));
    return memory;
  }

  // Returns false only if the process is exiting, which drops queued work.
  bool Synchronize(Timeout timeout = kForever) const {
    return detail::CheckWait(Api().device_synchronize(device_, detail::Nanoseconds(timeout)));
  }

  void* native() const {
    void* context = nullptr;
    Check(Api().device_native(device_, &context));
    return context;
  }

  template <class Table>
  const Table& VendorTable(const std::string& table_name) const {
    const void* table = nullptr;
    Check(Api().device_vendor_table(device_, detail::CString(table_name), &table, nullptr));
    return *static_cast<const Table*>(table);
  }

  friend bool operator==(Device a, Device b) { return a.device_ == b.device_; }
  friend bool operator!=(Device a, Device b) { return a.device_ != b.device_; }

 private:
  polydev_device* device_ = nullptr;
};

// Makes a device current on this thread until the end of the scope.
class DeviceGuard {
 public:
  explicit DeviceGuard(Device device) {
    Check(api_.device_set_current((device.get() != nullptr ? device : Device::Current()).get(),
                                  &previous_));
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard() { api_.device_set_current(previous_, nullptr); }

 private:
  const polydev_api& api_ = Api();
  polydev_device* previous_ = nullptr;
};

}  // namespace POLYDEV_CXX_RELEASE
}  // namespace polydev

#endif  // POLYDEV_CXX_DEVICE_HPP_
