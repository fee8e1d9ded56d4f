// Intrusive reference counts, so that a C handle is the object's own address.
#ifndef POLYDEV_CORE_BASE_REF_H_
#define POLYDEV_CORE_BASE_REF_H_

#include <atomic>
#include <concepts>
#include <cstddef>
#include <utility>

namespace polydev::core {

// The base of every object that is shared between the caller, the core and queued work. A new
// object has one reference, which MakeRef adopts.
class RefCounted {
 public:
  RefCounted(const RefCounted&) = delete;
  RefCounted& operator=(const RefCounted&) = delete;

  void Retain() noexcept { references_.fetch_add(1, std::memory_order_relaxed); }
  bool shared() const { return references_.load(std::memory_order_relaxed) > 1; }
  void Release() noexcept {
    // A sole owner has no one to race with, and saves the atomic instruction.
    if (references_.load(std::memory_order_acquire) == 1) {
      references_.store(0, std::memory_order_relaxed);
    } else if (references_.fetch_sub(1, std::memory_order_acq_rel) != 1) {
      return;
    }
    OnLastRelease();
  }

 protected:
  RefCounted() = default;
  virtual ~RefCounted() = default;
  virtual void OnLastRelease() noexcept;

 private:
  std::atomic<size_t> references_ = 1;
};

// The name tells clang's analyser that this counts references, which it cannot follow.
template <class T>
class IntrusiveRefPtr {
 public:
  IntrusiveRefPtr() = default;
  explicit IntrusiveRefPtr(T* object) noexcept : object_(object) {
    if (object_ != nullptr) object_->Retain();
  }
  IntrusiveRefPtr(const IntrusiveRefPtr& other) noexcept : IntrusiveRefPtr(other.object_) {}
  IntrusiveRefPtr(IntrusiveRefPtr&& other) noexcept : object_(other.Detach()) {}
  template <std::derived_from<T> Derived>
  // NOLINTNEXTLINE(google-explicit-constructor): as pointers convert.
  IntrusiveRefPtr(IntrusiveRefPtr<Derived> other) noexcept : object_(other.Detach()) {}
  IntrusiveRefPtr& operator=(IntrusiveRefPtr other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~IntrusiveRefPtr() {
    if (object_ != nullptr) object_->Release();
  }

  // Take over, and give up, a reference without changing the count.
  static IntrusiveRefPtr Adopt(T* object) noexcept {
    IntrusiveRefPtr result;
    result.object_ = object;
    return result;
  }
  T* Detach() noexcept { return std::exchange(object_, nullptr); }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

template <class T>
using Ref = IntrusiveRefPtr<T>;

template <class T, class... Args>
Ref<T> MakeRef(Args&&... args) {
  return Ref<T>::Adopt(new T(std::forward<Args>(args)...));
}

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_REF_H_
