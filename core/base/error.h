// The one exception of the core. The C API turns it into a status and a message.
#ifndef POLYDEV_CORE_BASE_ERROR_H_
#define POLYDEV_CORE_BASE_ERROR_H_

#include <polydev/types.h>

#include <exception>
#include <memory>
#include <string>
#include <utility>

#include "core/base/text.h"

namespace polydev::core {

// Copying one never throws.
class Error : public std::exception {
 public:
  Error(polydev_status status, std::string message)
      : status_(status), message_(std::make_shared<const std::string>(std::move(message))) {}

  polydev_status status() const { return status_; }
  const char* what() const noexcept override { return message_->c_str(); }

 private:
  polydev_status status_;
  // Not std::runtime_error's, whose sharing the thread sanitizer cannot see.
  std::shared_ptr<const std::string> message_;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(polydev_status status, const Parts&... parts) {
  throw Error(status, Concat(parts...));
}

// The exception being handled, as an Error. The unwinding of a cancelled thread is thrown on.
Error CurrentError();

// Whether `status` is one of our error codes, as opposed to success, not ready or any other number.
inline bool IsErrorCode(polydev_status status) {
  return status > POLYDEV_NOT_READY && status <= POLYDEV_INTERRUPTED;
}

const char* StatusName(polydev_status status);

// The words for an errno value.
std::string SystemMessage(int number);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_ERROR_H_
