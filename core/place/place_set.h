// Parsing a set of places of one type, such as "gpu:0,2" or "gpu:{0-3}".
#ifndef POLYDEV_CORE_PLACE_PLACE_SET_H_
#define POLYDEV_CORE_PLACE_PLACE_SET_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace polydev::core {

struct PlaceSet {
  std::string type;               // In lower case. It may be a plural, such as "gpus".
  std::vector<uint32_t> indexes;  // In the order of the text.
};

// Throws if the text is malformed, names a device twice, or names more than 256.
PlaceSet ParsePlaceSet(std::string_view text);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_PLACE_PLACE_SET_H_
