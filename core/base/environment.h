// Reading environment variables. A program that runs with raised privileges sees none.
#ifndef POLYDEV_CORE_BASE_ENVIRONMENT_H_
#define POLYDEV_CORE_BASE_ENVIRONMENT_H_

#include <optional>
#include <string>
#include <string_view>

namespace polydev::core {

// The value as it is, even if empty.
std::optional<std::string> RawVariable(const std::string& name);

// The value without the white space around it. Empty counts as unset.
std::optional<std::string> Variable(const std::string& name);

// NAME='value', for messages.
std::string ShowVariable(std::string_view name, std::string_view value);

[[noreturn]] void FailMalformed(std::string_view name, std::string_view value,
                                std::string_view accepted);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_ENVIRONMENT_H_
