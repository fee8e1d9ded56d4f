// Parsing places. A place is the text by which a user names a device: a type, such as "cpu", "gpu"
// or "cuda", with an optional index, as in "cuda:1". This layer knows only the syntax. Whether such
// a device exists is for core/registry to say.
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

// The syntax in words, for messages.
inline constexpr std::string_view kTypeForm = "a letter, then up to 30 letters, digits or '_'";
inline constexpr std::string_view kPlaceForm =
    "TYPE or TYPE:INDEX, such as cpu or gpu:0, where INDEX is digits up to 2147483647";

struct Place {
  std::string type;               // In lower case.
  std::optional<uint32_t> index;  // Without one, the process's default device of the type is meant.

  bool operator==(const Place&) const = default;
};

// Whether `text` has the form kTypeForm. Upper case is allowed, and white space is not.
bool IsValidType(std::string_view text);

// Ignores case, and white space around the place. Returns nothing for malformed text.
std::optional<Place> TryParsePlace(std::string_view text);

// Like TryParsePlace, but these two throw for malformed text. ParseType allows no index.
Place ParsePlace(std::string_view text);
std::string ParseType(std::string_view text);

std::string ToString(const Place& place);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_PLACE_PLACE_H_
