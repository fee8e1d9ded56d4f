// What is the same in CUDA's driver API and in HIP. This folder's templates take an `Api`, which
// has the vendor's types, constants and functions under common names, and:
//   Api::Scope(context)  makes a device current, and restores the thread's state afterwards.
//   Api::Relaxed         lets the thread make the calls that another's stream capture forbids.
#ifndef POLYDEV_BACKENDS_COMMON_CUDA_LIKE_BASICS_H_
#define POLYDEV_BACKENDS_COMMON_CUDA_LIKE_BASICS_H_

#include <cstdint>
#include <string>

namespace polydev::backend::cuda_like {

// One takes a device's address as a number, the other as a pointer.
struct Address {
  // NOLINTBEGIN(google-explicit-constructor, google-runtime-int)
  operator unsigned long long() const { return value; }
  operator void*() const { return reinterpret_cast<void*>(value); }
  // NOLINTEND(google-explicit-constructor, google-runtime-int)

  uint64_t value;
};

// Both number their errors alike. `text` is the vendor's, and may be null.
[[noreturn]] void Fail(int result, const char* call, const char* text,
                       const std::string& detail = "");

// For the calls that allocate, free or ask.
template <class Api>
class UnsafeScope {
 public:
  explicit UnsafeScope(typename Api::Context context) : scope_(context) {}

 private:
  typename Api::Scope scope_;
  typename Api::Relaxed relaxed_;
};

}  // namespace polydev::backend::cuda_like

#endif  // POLYDEV_BACKENDS_COMMON_CUDA_LIKE_BASICS_H_
