// The text of a place. Nothing here knows a backend.
#ifndef POLYDEV_CORE_PLACE_PLACE_H_
#define POLYDEV_CORE_PLACE_PLACE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace polydev::core {

inline constexpr uint32_t kLargestIndex = 2147483647;
inline constexpr size_t kLongestType = 31;

inline constexpr std::string_view kHostType = "cpu";
inline constexpr std::string_view kGpuType = "gpu";

inline constexpr std::string_view kTypeForm = "a letter, then up to 30 letters, digits or '_'";
inline constexpr std::string_view kPlaceForm =
    "TYPE or TYPE:INDEX, such as cpu or gpu:0, where INDEX is digits up to 2147483647";

struct Place {
  std::string type;  // In lower case.
  std::optional<uint32_t> index;

  bool operator==(const Place&) const = default;
};

// In either case, with no white space.
bool IsValidType(std::string_view text);

std::optional<Place> TryParsePlace(std::string_view text);

// These throw for malformed text.
Place ParsePlace(std::string_view text);
std::string ParseType(std::string_view text);

std::string ToString(const Place& place);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_PLACE_PLACE_H_
