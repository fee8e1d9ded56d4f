// Reading environment variables. In a program that runs with raised privileges (setuid), every
// variable reads as unset, since some of them name files to load or to write.
#ifndef POLYDEV_CORE_BASE_ENVIRONMENT_H_
#define POLYDEV_CORE_BASE_ENVIRONMENT_H_

#include <optional>
#include <string>
#include <string_view>

namespace polydev::core {

// Returns the variable's exact value, even an empty one. Throws if it is longer than 128 KiB.
std::optional<std::string> RawVariable(const std::string& name);

// Returns the variable's value without the white space around it. An empty value counts as unset.
std::optional<std::string> Variable(const std::string& name);

// Returns NAME='value', for use in a message.
std::string ShowVariable(std::string_view name, std::string_view value);

// Throws "NAME='value' is malformed; expected <accepted>".
[[noreturn]] void FailMalformed(std::string_view name, std::string_view value,
                                std::string_view accepted);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_ENVIRONMENT_H_
