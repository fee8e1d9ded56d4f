#include "core/base/environment.h"

#include <cstdlib>
#include <cstring>

#include "core/base/error.h"

namespace polydev::core {

std::optional<std::string> RawVariable(const std::string& name) {
  const char* value = secure_getenv(name.c_str());
  if (value == nullptr) return std::nullopt;
  constexpr size_t kLongest = size_t{128} << 10;  // Linux's limit when a program starts.
  if (strnlen(value, kLongest + 1) > kLongest)
    Fail(POLYDEV_INVALID_ARGUMENT, name, " is longer than 128 KiB");
  return value;
}

std::optional<std::string> Variable(const std::string& name) {
  std::string value(Trim(RawVariable(name).value_or("")));
  if (value.empty()) return std::nullopt;
  return value;
}

std::string ShowVariable(std::string_view name, std::string_view value) {
  return Concat(name, "=", Quote(value));
}

void FailMalformed(std::string_view name, std::string_view value, std::string_view accepted) {
  Fail(POLYDEV_INVALID_ARGUMENT, ShowVariable(name, value), " is malformed; expected ", accepted);
}

}  // namespace polydev::core
