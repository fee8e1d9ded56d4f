#include "core/device/diagnosis.h"

#include <gnu/libc-version.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "core/base/environment.h"
#include "core/device/current.h"
#include "core/place/launcher.h"
#include "core/registry/registry.h"

namespace polydev::core {
namespace {

using Facts = std::vector<Fact>;

// Adds a fact with the text that `find` returns. If `find` throws, adds the error as a problem.
template <class Find>
void AddOutcome(Facts& facts, const char* section, const std::string& subject, const Find& find) {
  try {
    facts.push_back({section, subject, find()});
  } catch (const Error& error) {
    facts.push_back({section, subject, error.what(), true});
  }
}

void AddVersions(Facts& facts) {
  utsname system = {};
  uname(&system);
  facts.push_back({"Versions", "Polydev", Concat(POLYDEV_VERSION, ", ", CoreLibraryPath())});
  facts.push_back({"Versions", "system",
                   Concat(system.sysname, " ", system.release, " ", system.machine, ", glibc ",
                          gnu_get_libc_version())});
}

std::string DescribeState(Backend& backend) {
  const BackendState& state = backend.Start();
  switch (state.state) {
    case POLYDEV_BACKEND_READY:
      return Concat("ready, ", Count(state.devices.size(), "device"),
                    state.masks.empty() ? "" : " with ", state.ShowMasks());
    case POLYDEV_BACKEND_NO_DEVICES: return "no devices: " + state.reason;
    case POLYDEV_BACKEND_REJECTED: return "rejected: " + state.reason;
    case POLYDEV_BACKEND_EXCLUDED: return "excluded: " + state.reason;
    default: return "shadowed: " + state.reason;
  }
}

void AddBackend(Facts& facts, Backend& backend) {
  std::string text = Concat(DescribeState(backend), "\n", backend.path());
  if (const Plugin* plugin = backend.Load()) {
    if (plugin->table.version != nullptr) text += Concat(", version ", plugin->table.version);
    if (!plugin->aliases.empty()) text += ", also called " + Join(plugin->aliases, ", ");
  }
  const BackendState& state = backend.Start();
  facts.push_back({"Backends", backend.name(), text, state.state == POLYDEV_BACKEND_REJECTED});
  for (uint32_t index = 0; index < state.devices.size(); ++index) {
    if (const auto& fault = state.devices[index].fault) {
      facts.push_back({"Backends", ToString({backend.name(), index}), fault->what(), true});
    }
  }
}

void AddBackends(Facts& facts, const Registry& registry) {
  for (const SearchedPath& path : registry.searched()) {
    facts.push_back({"Searched", path.path, path.outcome, path.problem});
  }
  for (const auto& backend : registry.backends()) AddBackend(facts, *backend);
  for (const std::string& name : registry.filter().names()) {
    if (registry.Named(name) != nullptr) continue;
    facts.push_back(
        {"Backends", name,
         "is in POLYDEV_BACKENDS, but no plugin file has this name (an alias does not count)",
         true});
  }
}

// Lists the variables that are set and can affect the choice of devices.
void AddVariables(Facts& facts, const Registry* registry) {
  std::set<std::string> names;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view name = Split(*entry, '=').front();
    if (name.starts_with("POLYDEV_") || name.starts_with("FLAGS_selected_") ||
        name.ends_with("_VISIBLE_DEVICES")) {
      names.emplace(name);
    }
  }
  if (registry != nullptr) {
    for (const auto& backend : registry->backends()) {
      for (const auto& mask : backend->Start().masks) names.insert(mask.first);
    }
  }
  for (const std::string& name : names) {
    if (const auto value = RawVariable(name)) facts.push_back({"Variables", name, Quote(*value)});
  }
}

std::string DescribeLaunch() {
  const auto launch = DetectLaunch();
  if (!launch) return "none found";
  return Concat(launch->launcher, ": rank ", launch->rank, " of ", launch->world_size, ", ",
                launch->local_rank ? Concat("local rank ", *launch->local_rank) : "no local rank");
}

void AddPlaces(Facts& facts, Registry& registry) {
  const auto resolve = [](std::string_view type) {
    Device& device = Device::For(Select({std::string(type)}));
    return Concat(device.Name(), ", served by ", device.backend().name());
  };
  AddOutcome(facts, "Selection", "default place", [] { return DefaultDevice().Name(); });
  AddOutcome(facts, "Selection", "gpu", [&]() -> std::string {
    return registry.Gpu() != nullptr ? resolve(kGpuType) : "none: " + registry.WhyNoGpu();
  });
  for (const auto& backend : registry.backends()) {
    if (backend->name() == kHostType || backend->Start().devices.empty()) continue;
    AddOutcome(facts, "Selection", backend->name(), [&] { return resolve(backend->name()); });
  }
}

}  // namespace

std::vector<Fact> Diagnose() {
  Facts facts;
  AddVersions(facts);
  Registry* registry = nullptr;
  try {
    registry = &Registry::Get();
  } catch (const Error& error) {
    facts.push_back({"Backends", "all", error.what(), true});
  }
  if (registry != nullptr) AddBackends(facts, *registry);
  AddVariables(facts, registry);
  AddOutcome(facts, "Selection", "launcher", DescribeLaunch);
  if (registry != nullptr) AddPlaces(facts, *registry);
  for (Fact& fact : facts) {
    fact.subject = Printable(fact.subject);
    fact.text = Printable(fact.text);
  }
  return facts;
}

}  // namespace polydev::core
