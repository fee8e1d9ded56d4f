// Checks a shared object before the dynamic linker sees it. The linker maps segments without
// comparing them with the file's size, so a file that was cut short would kill the process.
#ifndef POLYDEV_CORE_BASE_ELF_CHECK_H_
#define POLYDEV_CORE_BASE_ELF_CHECK_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string>

namespace polydev::core {

// Both return nothing for a sound shared object. Otherwise they return the fault as the rest of a
// sentence that starts with "the file", such as "is empty".
std::optional<std::string> FindElfFault(std::span<const std::byte> image);
std::optional<std::string> FindElfFileFault(const std::string& path);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_ELF_CHECK_H_
