// The syntax of the variables that select backends and devices. Each parser takes the variable's
// name for its message, and throws if the value is malformed.
#ifndef POLYDEV_CORE_PLACE_VARIABLES_H_
#define POLYDEV_CORE_PLACE_VARIABLES_H_

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace polydev::core {

// The value of <TYPE>_VISIBLE_DEVICES, which hides and reorders a backend's devices. It lists
// ordinals, the plugin's own numbers for its devices. A place's index counts the devices in the
// list.
class DeviceMask {
 public:
  DeviceMask(std::string_view name, std::string_view value);

  // Returns the visible ordinals of a backend with `count` devices, in the mask's order. As with
  // CUDA_VISIBLE_DEVICES, the first entry that names no device ends the list.
  std::vector<uint32_t> Apply(uint32_t count) const;

 private:
  std::vector<uint32_t> ordinals_;  // Up to the first negative entry.
};

// Parses FLAGS_selected_<type>s, which holds one or more positions in the list of visible devices.
std::vector<uint32_t> ParsePositions(std::string_view name, std::string_view value);

// The value of POLYDEV_BACKENDS, which lists either the only backends to load or those to leave
// out. The backend `cpu` is always permitted.
class BackendFilter {
 public:
  BackendFilter() = default;  // Permits every backend.
  BackendFilter(std::string_view name, std::string_view value);

  bool Permits(std::string_view backend) const;
  const std::vector<std::string>& names() const { return names_; }

 private:
  bool excludes_ = true;
  std::vector<std::string> names_;             // In the order of the value.
  std::set<std::string, std::less<>> listed_;  // The same names, for searching.
};

// The variables' names for a type: SIM_VISIBLE_DEVICES and FLAGS_selected_sims for "sim".
std::string MaskVariable(std::string_view type);
std::string SelectionVariable(std::string_view type);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_PLACE_VARIABLES_H_
