// How the core reports failure.
#ifndef POLYDEV_CORE_BASE_ERROR_H_
#define POLYDEV_CORE_BASE_ERROR_H_

#include <polydev/types.h>

#include <atomic>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "core/base/text.h"

namespace polydev::core {

// The only exception that the core throws on purpose: a status code with a message for the user.
// Each function of the C API catches it, returns the status, and keeps the message for
// polydev_last_error. Errors of queued work are stored and thrown later, so copying never throws.
class Error : public std::exception {
 public:
  // `message` may hold any bytes. what() returns it as valid UTF-8 (see Printable).
  Error(polydev_status status, std::string_view message);

  polydev_status status() const { return status_; }
  const char* what() const noexcept override { return shared_->message.c_str(); }

  // Whether the program has been given this error, or a copy of it. Exit reports the others.
  bool was_read() const { return shared_->read.load(); }
  void MarkRead() const { shared_->read = true; }

 private:
  struct Shared {
    const std::string message;
    std::atomic<bool> read = false;
  };

  polydev_status status_;
  // std::runtime_error shares its message too, but the thread sanitizer cannot see how.
  std::shared_ptr<Shared> shared_;
};

// Throws an Error whose message is `parts`, joined as by Concat.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(polydev_status status, const Parts&... parts) {
  throw Error(status, Concat(parts...));
}

// Call this in a catch block to get the exception, whatever its type, as an Error. Only the
// exception that unwinds a cancelled thread is rethrown, since swallowing it would abort.
Error CurrentError();

// Whether `status` is one of our error codes, as opposed to success, not ready or any other number.
inline bool IsErrorCode(polydev_status status) {
  return status > POLYDEV_NOT_READY && status <= POLYDEV_INTERRUPTED;
}

const char* StatusName(polydev_status status);

// The system's description of an errno value. Unlike strerror, this is thread-safe.
std::string SystemMessage(int number);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_ERROR_H_
