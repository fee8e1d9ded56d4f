#include "tools/cli/commands.h"

#include <iostream>
#include <string_view>

namespace polydev::cli {

std::filesystem::path InstalledTree() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

int Report(const Error& error) {
  // The library's message starts with the function that failed, which is no concern of our user's.
  std::string_view message = error.what();
  if (message.starts_with("polydev_")) message.remove_prefix(message.find(": ") + 2);
  std::cerr << "polydev: " << message << '\n';
  return error.status() == POLYDEV_INVALID_ARGUMENT ? kMalformed : kFailure;
}

int StatusOf(const std::function<int()>& command) {
  try {
    const int status = command();
    if (!std::cout.flush()) throw Error(POLYDEV_FAILED, "cannot write to standard output");
    return status;
  } catch (const Error& error) {
    return Report(error);
  } catch (const std::exception& error) {
    std::cerr << "polydev: " << error.what() << '\n';
    return kFailure;
  }
}

}  // namespace polydev::cli
