#include "core/place/variables.h"

#include <algorithm>
#include <set>

#include "core/base/environment.h"
#include "core/base/text.h"
#include "core/place/place.h"

namespace polydev::core {
namespace {

// Splits a list at its commas. A trailing comma, which scripts often leave, is ignored.
std::vector<std::string_view> Entries(std::string_view value) {
  std::vector<std::string_view> entries = Split(value, ',');
  for (std::string_view& entry : entries) entry = Trim(entry);
  if (entries.back().empty()) entries.pop_back();
  return entries;
}

bool RemoveMinus(std::string_view& entry) {
  const bool minus = entry.starts_with('-');
  if (minus) entry.remove_prefix(1);
  return minus;
}

}  // namespace

DeviceMask::DeviceMask(std::string_view name, std::string_view value) {
  std::set<uint64_t> seen;
  bool ended = false;
  for (std::string_view entry : Entries(value)) {
    ended |= RemoveMinus(entry);
    const auto ordinal = ParseNumber(entry, kLargestIndex);
    if (!ordinal || (!ended && !seen.insert(*ordinal).second)) {
      FailMalformed(name, value,
                    "distinct device numbers separated by commas, such as 3,1, or -1 for none");
    }
    if (!ended) ordinals_.push_back(static_cast<uint32_t>(*ordinal));
  }
}

std::vector<uint32_t> DeviceMask::Apply(uint32_t count) const {
  return {ordinals_.begin(),
          std::ranges::find_if(ordinals_, [&](uint32_t ordinal) { return ordinal >= count; })};
}

std::vector<uint32_t> ParsePositions(std::string_view name, std::string_view value) {
  constexpr std::string_view kForm =
      "positions among the visible devices, separated by commas, such as 0 or 1,2";
  std::vector<uint32_t> positions;
  for (const std::string_view entry : Entries(value)) {
    const auto position = ParseNumber(entry, kLargestIndex);
    if (!position) FailMalformed(name, value, kForm);
    positions.push_back(static_cast<uint32_t>(*position));
  }
  if (positions.empty()) FailMalformed(name, value, kForm);
  return positions;
}

BackendFilter::BackendFilter(std::string_view name, std::string_view value) {
  for (std::string_view entry : Entries(value)) {
    const bool minus = RemoveMinus(entry);
    if (names_.empty()) excludes_ = minus;
    if (minus != excludes_ || !IsValidType(entry)) {
      FailMalformed(name, value,
                    "either the backends to load, such as acme,sim, or those to leave out, such as "
                    "-acme,-sim");
    }
    listed_.insert(names_.emplace_back(Lower(entry)));
  }
}

bool BackendFilter::Permits(std::string_view backend) const {
  return backend == kHostType || listed_.contains(backend) != excludes_;
}

std::string MaskVariable(std::string_view type) { return Upper(type) + "_VISIBLE_DEVICES"; }

std::string SelectionVariable(std::string_view type) {
  return Concat("FLAGS_selected_", type, "s");
}

}  // namespace polydev::core
