// A vendor's library, opened at run time, and the calls into it.
#ifndef POLYDEV_BACKENDS_COMMON_LIBRARY_H_
#define POLYDEV_BACKENDS_COMMON_LIBRARY_H_

#include <initializer_list>
#include <string>
#include "backends/common/hook.h"

namespace polydev::backend {

// It is never closed.
class Library {
 public:
  // Takes the first that the process has loaded already, so as to share a framework's copy, and
  // else the first that loads. Throws unavailable, as "no driver".
  Library(std::initializer_list<const char*> sonames);

  // Null if it lacks the symbol.
  void* Find(const char* symbol) const;
  const std::string& name() const { return name_; }

 private:
  void* handle_ = nullptr;
  std::string name_;
};

// One of a vendor's functions. `Vendor::Fail(result, name)` throws for a result that is not 0, and
// `Vendor::Forget(result)` drops what a failed call has left in the thread's state.
template <class Vendor, class Function>
class Symbol {
 public:
  explicit operator bool() const { return function_ != nullptr; }

  void Offer(const char* name, void* address) {
    name_ = name;
    function_ = reinterpret_cast<Function>(address);
  }
  void Require(const char* name, void* address) {
    if (address == nullptr)
      throw Failure(POLYDEV_UNAVAILABLE, std::string("the driver is too old: it lacks ") + name);
    Offer(name, address);
  }

  template <class... Args>
  auto Raw(Args... args) const {
    return function_(args...);
  }

  template <class... Args>
  auto Try(Args... args) const {
    const auto result = function_(args...);
    if (result != 0) [[unlikely]]
      Vendor::Forget(result);
    return result;
  }

  template <class Result>
  void Check(Result result) const {
    if (result != 0) [[unlikely]]
      Vendor::Fail(result, name_);
  }

  template <class... Args>
  void operator()(Args... args) const {
    Check(Try(args...));
  }

  // For a query: false if it gives `not_yet`.
  template <class Result, class... Args>
  bool Unless(Result not_yet, Args... args) const {
    const auto result = Try(args...);
    if (result != not_yet) Check(result);
    return result != not_yet;
  }

 private:
  Function function_ = nullptr;
  const char* name_ = "";
};

// For a destructor. A lost device or a driver that is shutting down has nothing left to clean up.
template <class Body>
void Quietly(const Body& body) noexcept {
  try {
    body();
  } catch (const Failure& failure) {
    if (failure.status() != POLYDEV_DEVICE_LOST && failure.status() != POLYDEV_SHUTTING_DOWN)
      Host().log(POLYDEV_LOG_WARN, "cleaning up: %s", failure.what());
  } catch (const std::exception& error) {
    Host().log(POLYDEV_LOG_WARN, "cleaning up: %s", error.what());
  }
}

}  // namespace polydev::backend

#endif  // POLYDEV_BACKENDS_COMMON_LIBRARY_H_
