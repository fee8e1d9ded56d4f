#include "core/registry/selection.h"

#include <algorithm>

#include "core/base/environment.h"
#include "core/place/launcher.h"
#include "core/place/variables.h"
#include "core/registry/registry.h"

namespace polydev::core {
namespace {

std::string DescribeVisible(Backend& backend) {
  const BackendState& state = backend.Start();
  return Concat(backend.name(), " has ", Count(state.devices.size(), "device"),
                state.masks.empty() ? "" : " with ", state.ShowMasks());
}

// A hint for the usual mistake: giving a number from the mask in place of its position in the mask.
std::string SuggestPosition(const BackendState& state, uint32_t given) {
  for (const auto& [name, value] : state.masks) {
    const auto entries = Split(value, ',');
    const auto entry = std::ranges::find(entries, std::to_string(given), Trim);
    const auto position = static_cast<size_t>(entry - entries.begin());
    if (entry != entries.end() && position < state.devices.size()) {
      return Concat(": for device ", given, " of ", name, ", use ", position);
    }
  }
  return "";
}

// The index from FLAGS_selected_gpus, if the backend is the GPU, or else from its own such
// variable.
std::optional<uint32_t> SelectedIndex(Backend& backend) {
  std::string name = SelectionVariable(kGpuType);
  if (!Variable(name) || !Registry::Get().IsGpu(backend)) name = SelectionVariable(backend.name());
  const auto value = Variable(name);
  if (!value) return std::nullopt;
  const uint32_t index = ParsePositions(name, *value).front();
  if (index >= backend.Start().devices.size()) {
    Fail(POLYDEV_UNAVAILABLE, ShowVariable(name, *value),
         " is out of range: ", DescribeVisible(backend),
         ". It counts positions among the visible devices, from 0",
         SuggestPosition(backend.Start(), index));
  }
  return index;
}

uint32_t DefaultIndex(Backend& backend) {
  if (backend.name() == kHostType) return 0;
  if (const auto selected = SelectedIndex(backend)) return *selected;
  const auto launch = DetectLaunch();
  if (!launch) return 0;
  const auto count = static_cast<uint32_t>(backend.Start().devices.size());
  if (!launch->local_rank && launch->world_size > 1 && count > 1) {
    Fail(POLYDEV_INVALID_ARGUMENT, "this is rank ", launch->rank, " of ", launch->world_size,
         " and ", DescribeVisible(backend), ", but ", launch->local_rank_variable,
         " is not set; set it, or give the place an index");
  }
  return launch->local_rank.value_or(0) % count;
}

}  // namespace

Selection Select(const Place& place) {
  Backend& backend = Registry::Get().Find(place.type);
  const BackendState& state = backend.StartOrFail();
  const uint32_t index = place.index ? *place.index : DefaultIndex(backend);
  if (index >= state.devices.size()) {
    Fail(POLYDEV_UNAVAILABLE, ToString(place), " is unavailable: index ", index,
         " is out of range, since ", DescribeVisible(backend));
  }
  if (const auto& fault = state.devices[index].fault) {
    Fail(POLYDEV_UNAVAILABLE, backend.name(), ":", index, " is unavailable: ", fault->what());
  }
  return {backend, index};
}

Selection SelectDefault() {
  const std::string name = "POLYDEV_DEVICE";
  const auto value = Variable(name);
  if (!value) return Select({std::string(Registry::Get().Gpu() != nullptr ? kGpuType : kHostType)});
  const auto place = TryParsePlace(*value);
  if (!place) FailMalformed(name, *value, kPlaceForm);
  try {
    return Select(*place);
  } catch (const Error& error) {
    Fail(error.status(), "with ", ShowVariable(name, *value), ": ", error.what());
  }
}

uint32_t CountDevices(const std::string& type) {
  try {
    return static_cast<uint32_t>(Registry::Get().Find(type).StartOrFail().devices.size());
  } catch (const Error& error) {
    if (error.status() != POLYDEV_UNAVAILABLE) throw;
    return 0;
  }
}

}  // namespace polydev::core
