// One device: its fixed facts, its plugin handle and its health. Devices are never destroyed.
#ifndef POLYDEV_CORE_DEVICE_DEVICE_H_
#define POLYDEV_CORE_DEVICE_DEVICE_H_

#include <polydev/plugin.h>

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/error.h"
#include "core/base/lazy.h"
#include "core/registry/backend.h"
#include "core/registry/selection.h"

namespace polydev::core {

class Device {
 public:
  // The one Device of a selection.
  static Device& For(const Selection& selection);

  static bool Exists(const void* address);

  // The first device but the host that was opened, or null.
  static Device* FirstOpened();

  uint32_t id() const { return id_; }
  uint32_t index() const { return index_; }
  uint32_t ordinal() const { return record_.ordinal; }
  Backend& backend() const { return backend_; }
  const polydev_device_info& info() const { return record_.info; }
  const polydev_plugin& hooks() const { return hooks_; }
  const Tables& tables() const { return tables_; }
  bool is_host() const { return hooks_.device_class == POLYDEV_CLASS_HOST; }
  bool host_accessible() const { return (info().flags & POLYDEV_DEVICE_HOST_ACCESSIBLE) != 0; }

  // Its one printed name. For a ranked backend's device this settles what `gpu` means.
  const std::string& Name();

  // The name as far as it is known without starting another driver, for messages.
  std::string Label() const;

  // Opens the device unless it is open, and checks that it is usable.
  polydev_plugin_device* Open();
  bool opened() const { return opened_.Peek() != nullptr; }
  // Of a device that is open.
  polydev_plugin_device* handle() const { return handle_; }

  // Null if the plugin has none of that name.
  const void* FindTable(const char* name) const;

  bool lost() const { return lost_.Peek() != nullptr; }

  bool KnownUsable() const { return usable_in_.load(std::memory_order_relaxed) == Generation(); }

  // Throws if it is lost, or was left behind by a fork.
  void RequireUsable() {
    if (!KnownUsable()) [[unlikely]]
      Reexamine();
  }

  // Throws only for the fork: a lost device still has to be waited for and cleaned up.
  void RequireCallable() {
    if (!KnownUsable()) [[unlikely]]
      RequireNoFork();
  }

  // Throws unless a hook succeeded.
  void Check(polydev_status status, const char* hook) {
    if (status != POLYDEV_OK) [[unlikely]]
      FailHook(status, hook);
  }

  // The error for a hook's status. If it says that the device is lost, that stays.
  Error Failure(polydev_status status, std::string_view what);

  // Calls a hook that destroys something, unless a fork or exit forbids it. A failure is logged.
  template <class Hook>
  void CleanUp(const char* name, const Hook& hook) noexcept {
    if (Exiting() || backend_.LeftBehindByFork()) return;
    try {
      Check(hook(handle()), name);
    } catch (...) {
      LogCleanUpError();
    }
  }

  // Throws an error whose message starts with the device's name.
  template <class... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void Fail(polydev_status status,
                                                   const Parts&... parts) const {
    core::Fail(status, Label(), ": ", parts...);
  }

 private:
  explicit Device(const Selection& selection);

  [[gnu::cold]] void Reexamine();
  [[gnu::cold]] void RequireNoFork() const;
  [[noreturn]] void FailHook(polydev_status status, const char* hook);
  static void LogCleanUpError() noexcept;

  // The generation in which it was last found usable; 0 once it is lost.
  std::atomic<uint32_t> usable_in_ = 0;
  const uint32_t id_;
  polydev_plugin_device* handle_ = nullptr;
  const polydev_plugin hooks_;
  const Tables tables_;
  Backend& backend_;
  const DeviceRecord& record_;
  const uint32_t index_;
  Lazy<bool> opened_;
  Lazy<std::string> name_;
  Lazy<Error> lost_;
};

// A layer's own state for each device, made as T(device) at first use. For constinit variables.
template <class T>
class PerDevice {
 public:
  T& Get(Device& device) {
    return slots_[device.id()].Get([&] { return T(device); });
  }

 private:
  Lazy<T> slots_[kMostDevices];
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_DEVICE_DEVICE_H_
