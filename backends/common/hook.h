// Writing hooks in C++: a failure is thrown inside, and becomes a status at the boundary.
#ifndef POLYDEV_BACKENDS_COMMON_HOOK_H_
#define POLYDEV_BACKENDS_COMMON_HOOK_H_

#include <polydev/plugin.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>

namespace polydev::backend {

class Failure : public std::exception {
 public:
  Failure(polydev_status status, const std::string& text, int64_t vendor_code = 0)
      : text_(std::make_shared<const std::string>(text)),
        status_(status),
        vendor_code_(vendor_code) {}

  // For a system call that set errno.
  static Failure FromErrno(polydev_status status, const std::string& text);

  polydev_status status() const { return status_; }
  const char* what() const noexcept override { return text_->c_str(); }

  // Gives the text to the core, and returns the status for the hook to return.
  polydev_status Report() const;

 private:
  std::shared_ptr<const std::string> text_;
  polydev_status status_;
  int64_t vendor_code_;
};

// `init` sets it first of all. Each plugin has its own copy of this code, and so of the pointer.
void SetHost(const polydev_host* host);
const polydev_host& Host();

// The exception being handled, as a Failure.
Failure CurrentFailure();

// Runs a hook's body, which returns nothing or a status.
template <class Body>
polydev_status Guard(const Body& body) {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return POLYDEV_OK;
    } else {
      return body();
    }
  } catch (const std::exception&) {
    return CurrentFailure().Report();
  }
}

inline void CheckFlags(uint32_t flags, uint32_t known = 0) {
  if ((flags & ~known) != 0)
    throw Failure(POLYDEV_UNSUPPORTED, "unknown flags " + std::to_string(flags));
}

// Sets a string of polydev_device_info, cutting it to fit.
template <size_t kSize>
void SetText(char (&field)[kSize], std::string_view text) {
  field[text.copy(field, kSize - 1)] = '\0';
}

}  // namespace polydev::backend

#endif  // POLYDEV_BACKENDS_COMMON_HOOK_H_
