// The syntax of the variables that select backends and devices. Each parser takes the variable's
// name for its message, and throws if the value is malformed.
#ifndef POLYDEV_CORE_PLACE_VARIABLES_H_
#define POLYDEV_CORE_PLACE_VARIABLES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace polydev::core {

// <TYPE>_VISIBLE_DEVICES.
class DeviceMask {
 public:
  DeviceMask(std::string_view name, std::string_view value);

  // The ordinals that stay visible, of `count`, in the mask's order. As with CUDA, the first entry
  // that is no device ends the list.
  std::vector<uint32_t> Apply(uint32_t count) const;

 private:
  std::vector<uint32_t> ordinals_;  // Up to the first negative entry.
};

// FLAGS_selected_<type>s: at least one position in the list of visible devices.
std::vector<uint32_t> ParsePositions(std::string_view name, std::string_view value);

// POLYDEV_BACKENDS.
class BackendFilter {
 public:
  BackendFilter() = default;  // Permits all.
  BackendFilter(std::string_view name, std::string_view value);

  bool Permits(std::string_view backend) const;
  const std::vector<std::string>& names() const { return names_; }

 private:
  bool excludes_ = true;
  std::vector<std::string> names_;
};

std::string MaskVariable(std::string_view type);
std::string SelectionVariable(std::string_view type);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_PLACE_VARIABLES_H_
