// What makes the simulated drivers stricter than real ones: a broken rule ends the process.
#ifndef POLYDEV_TESTS_DRIVERS_RULES_H_
#define POLYDEV_TESTS_DRIVERS_RULES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace polydev::simulated {

[[noreturn]] void Violation(const std::string& rule);
inline void Require(bool holds, const char* rule) {
  if (!holds) Violation(rule);
}

// The number in the variable SIMULATED_<name>.
int64_t Setting(const std::string& name, int64_t if_unset);
inline int DeviceCount() { return static_cast<int>(Setting("DEVICES", 2)); }
inline uint64_t DeviceMemory() { return Setting("MEMORY_MIB", 512) << 20; }

// What tests read through simulated_count.
void Count(const std::string& name, int64_t change);

// The live objects of one kind.
template <class Object>
class Live {
 public:
  // It is never destroyed, since a driver is called until the process ends.
  static Live& All() {
    static auto* all = new Live;
    return *all;
  }

  template <class Handle, class... Args>
  void Make(Handle* handle, Args&&... args) {
    auto object = std::make_unique<Object>(std::forward<Args>(args)...);
    *handle = reinterpret_cast<Handle>(object.get());
    Count(Object::kName, 1);
    const std::lock_guard guard(mutex_);
    objects_.emplace(*handle, std::move(object));
  }

  Object& At(const void* handle) {
    const std::lock_guard guard(mutex_);
    const auto found = objects_.find(handle);
    if (found == objects_.end())
      Violation(std::string("a handle is none of the live ") + Object::kName);
    return *found->second;
  }

  void Destroy(const void* handle) {
    At(handle);
    Count(Object::kName, -1);
    std::unique_lock lock(mutex_);
    const auto node = objects_.extract(handle);
    lock.unlock();
  }

  // On that device or, for -1, on any.
  void RequireNone(int device) {
    const std::lock_guard guard(mutex_);
    for (const auto& [handle, object] : objects_) {
      if (device == -1 || object->device == device)
        Violation(std::string(Object::kName) + " are leaked");
    }
  }

 private:
  std::mutex mutex_;
  std::map<const void*, std::unique_ptr<Object>> objects_;
};

template <class Object>
Object& Get(const void* handle) {
  return Live<Object>::All().At(handle);
}

}  // namespace polydev::simulated

#endif  // POLYDEV_TESTS_DRIVERS_RULES_H_
