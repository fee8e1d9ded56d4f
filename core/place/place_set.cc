#include "core/place/place_set.h"

#include <algorithm>
#include "core/base/error.h"
#include "core/place/place.h"

namespace polydev::core {

PlaceSet ParsePlaceSet(std::string_view text) {
  constexpr uint64_t kMostPlaces = 256;
  const auto refuse = [&](const char* why) {
    Fail(POLYDEV_INVALID_ARGUMENT, "the places ", Quote(text), " ", why,
         "; expected a set such as gpu:0,2 or gpu:{0-3}");
  };
  if (text.size() > 4096) refuse("are longer than 4096 characters");
  const std::vector<std::string_view> halves = Split(Trim(text), ':');
  if (halves.size() != 2 || !IsValidType(halves[0])) refuse("are malformed");
  std::string_view list = halves[1];
  if (list.starts_with('{') && list.ends_with('}')) list = list.substr(1, list.size() - 2);
  PlaceSet set = {Lower(halves[0])};
  for (const std::string_view item : Split(list, ',')) {
    const std::vector<std::string_view> ends = Split(item, '-');
    const uint64_t first = ParseNumber(Trim(ends.front()), kLargestIndex).value_or(UINT64_MAX);
    const uint64_t last = ParseNumber(Trim(ends.back()), kLargestIndex).value_or(UINT64_MAX);
    if (ends.size() > 2 || first > last || last == UINT64_MAX) refuse("are malformed");
    if (set.indexes.size() + last - first >= kMostPlaces) refuse("are more than 256");
    for (uint64_t index = first; index <= last; ++index) {
      if (std::ranges::count(set.indexes, index) != 0) refuse("name a device twice");
      set.indexes.push_back(static_cast<uint32_t>(index));
    }
  }
  return set;
}

}  // namespace polydev::core
