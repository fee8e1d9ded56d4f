#include "core/place/place.h"

#include <algorithm>

#include "core/base/error.h"

namespace polydev::core {

bool IsValidType(std::string_view text) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  return !text.empty() && text.size() <= kLongestType && is_letter(text[0]) &&
         std::ranges::all_of(
             text, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == '_'; });
}

std::optional<Place> TryParsePlace(std::string_view text) {
  text = Trim(text);
  const size_t colon = text.find(':');
  const std::string_view type = text.substr(0, colon);
  if (!IsValidType(type)) return std::nullopt;
  if (colon == std::string_view::npos) return Place{Lower(type), std::nullopt};
  const auto index = ParseNumber(text.substr(colon + 1), kLargestIndex);
  if (!index) return std::nullopt;
  return Place{Lower(type), static_cast<uint32_t>(*index)};
}

Place ParsePlace(std::string_view text) {
  if (auto place = TryParsePlace(text)) return *place;
  Fail(POLYDEV_INVALID_ARGUMENT, "the place ", Quote(text), " is malformed; expected ", kPlaceForm,
       " and TYPE is ", kTypeForm);
}

std::string ParseType(std::string_view text) {
  if (IsValidType(Trim(text))) return Lower(Trim(text));
  Fail(POLYDEV_INVALID_ARGUMENT, "the device type ", Quote(text), " is malformed; expected ",
       kTypeForm);
}

std::string ToString(const Place& place) {
  return place.index ? Concat(place.type, ":", *place.index) : place.type;
}

}  // namespace polydev::core
