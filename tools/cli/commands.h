// The commands of `polydev`. Each returns its exit status, or throws polydev::Error.
#ifndef POLYDEV_TOOLS_CLI_COMMANDS_H_
#define POLYDEV_TOOLS_CLI_COMMANDS_H_

#include <polydev/cxx/library.hpp>
#include <string>

namespace polydev::cli {

inline constexpr int kSuccess = 0;
inline constexpr int kFailure = 1;
inline constexpr int kMalformed = 2;

// Writes the error to standard error, and returns the exit status for it.
int Report(const Error& error);

int List(bool json);
int Doctor(bool json);
int PrintPlace(const std::string& text, bool json);

}  // namespace polydev::cli

#endif  // POLYDEV_TOOLS_CLI_COMMANDS_H_
