// The text of a set of places: "gpu:0,2" or "gpu:{0-3}".
#ifndef POLYDEV_CORE_PLACE_PLACE_SET_H_
#define POLYDEV_CORE_PLACE_PLACE_SET_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace polydev::core {

struct PlaceSet {
  std::string type;               // In lower case, and perhaps in the plural.
  std::vector<uint32_t> indexes;  // In the text's order, and each once.
};

// Throws for malformed text.
PlaceSet ParsePlaceSet(std::string_view text);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_PLACE_PLACE_SET_H_
