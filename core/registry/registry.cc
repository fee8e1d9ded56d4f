#include "core/registry/registry.h"

#include <algorithm>

#include "core/base/environment.h"
#include "core/base/settings.h"
#include "core/place/place.h"

namespace polydev::core {
namespace {

constexpr const char* kFilterVariable = "POLYDEV_BACKENDS";
constexpr const char* kGpuVariable = "POLYDEV_GPU";

constinit Lazy<Registry> registry;

// The folder of the plugins that are installed with the core library.
std::string CoreFolder() {
  const std::string library = CoreLibraryPath();
  return library.empty() ? "" : library.substr(0, library.rfind('/')) + "/polydev";
}

// Returns the checked value of POLYDEV_GPU, or "" if the variable is unset.
std::string ChosenGpuName() {
  const auto value = Variable(kGpuVariable);
  if (!value) return "";
  std::string name = Lower(*value);
  if (!IsValidType(name) || name == kHostType || name == kGpuType) {
    FailMalformed(kGpuVariable, *value, "the name of a backend other than cpu, such as sim");
  }
  return name;
}

}  // namespace

Registry& Registry::Get() {
  return registry.Get([] { return Registry(); });
}

Registry::Registry() {
  GetSettings();
  const std::string filter = Variable(kFilterVariable).value_or("");
  filter_ = BackendFilter(kFilterVariable, filter);

  SearchResult found = SearchPlugins(Variable("POLYDEV_PLUGIN_PATH").value_or(""), CoreFolder());
  searched_ = std::move(found.paths);
  for (PluginFile& file : found.files) {
    std::optional<BackendState> barred;
    if (file.name == kHostType && !file.beside_core) {
      barred = BackendState::NotReady(POLYDEV_BACKEND_SHADOWED,
                                      "cpu is taken only from beside the core library");
    } else if (const Backend* first = Named(file.name)) {
      barred = BackendState::NotReady(POLYDEV_BACKEND_SHADOWED,
                                      first->path() + " comes first on the search path");
    } else if (!filter_.Permits(file.name)) {
      barred = BackendState::NotReady(POLYDEV_BACKEND_EXCLUDED,
                                      ShowVariable(kFilterVariable, filter) + " excludes it");
    }
    Backend* backend =
        backends_.emplace_back(std::make_unique<Backend>(std::move(file), std::move(barred))).get();
    if (!backend->shadowed()) by_name_.emplace(backend->name(), backend);
  }
}

Backend* Registry::Named(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? found->second : nullptr;
}

Backend* Registry::Aliased(std::string_view alias) const {
  for (const auto& backend : backends_) {
    const Plugin* plugin = backend->Load();
    if (plugin != nullptr && std::ranges::count(plugin->aliases, alias) != 0) return backend.get();
  }
  return nullptr;
}

Backend& Registry::Find(const std::string& type) {
  if (type == kGpuType) {
    if (Backend* gpu = Gpu()) return *gpu;
    Fail(POLYDEV_UNAVAILABLE, "there is no GPU: ", WhyNoGpu(),
         ". Run `polydev doctor`, or name a backend in POLYDEV_GPU");
  }
  if (Backend* named = Named(type)) return *named;
  if (type == kHostType) {
    Fail(POLYDEV_UNAVAILABLE, "libpolydev_cpu.so is missing from ", CoreFolder(),
         "; install Polydev again");
  }
  if (Backend* aliased = Aliased(type)) return *aliased;
  Fail(POLYDEV_UNAVAILABLE, "no backend has the type ", Quote(type), "; ", Alternatives(type));
}

std::string Registry::Alternatives(const std::string& type) const {
  std::vector<std::string> known;
  for (const auto& backend : backends_) {
    const Plugin* plugin = backend->Load();
    if (plugin == nullptr || plugin->table.device_class == POLYDEV_CLASS_NONE) continue;
    known.push_back(backend->name());
    known.insert(known.end(), plugin->aliases.begin(), plugin->aliases.end());
  }
  known.emplace_back(kGpuType);
  std::ranges::sort(known);
  // Other frameworks' xpu, npu and the like differ from cpu and gpu by a letter, but are no typos.
  std::vector<std::string> likely = known;
  if (type.size() == 3 && type.ends_with("pu")) {
    std::erase_if(likely,
                  [](const std::string& name) { return name == kHostType || name == kGpuType; });
  }
  const auto nearest = Nearest(type, likely);
  return Concat("the known types are ", Join(known, ", "), ". ",
                nearest ? Concat("Did you mean ", *nearest, "?")
                        : "To add one, put its plugin's folder in POLYDEV_PLUGIN_PATH");
}

Backend* Registry::ChosenGpu() const {
  const std::string name = ChosenGpuName();
  if (name.empty()) return nullptr;
  if (Backend* named = Named(name)) return named;
  if (const Backend* aliased = Aliased(name)) {
    FailMalformed(kGpuVariable, name, "a backend's name, not an alias: " + aliased->name());
  }
  Fail(POLYDEV_UNAVAILABLE, ShowVariable(kGpuVariable, name), " names no backend; ",
       Alternatives(name));
}

std::vector<Backend*> Registry::RankedBackends() const {
  std::vector<Backend*> ranked;
  for (const auto& backend : backends_) {
    const Plugin* plugin = backend->Load();
    if (plugin != nullptr && plugin->table.gpu_rank != 0) ranked.push_back(backend.get());
  }
  std::ranges::stable_sort(ranked, {},
                           [](Backend* backend) { return backend->Load()->table.gpu_rank; });
  return ranked;
}

Backend* Registry::Gpu() {
  Backend* settled = gpu_.load();
  if (settled != nullptr) return settled;
  Backend* found = ChosenGpu();
  if (found == nullptr) {
    for (Backend* backend : RankedBackends()) {
      const BackendState& state = backend->Start();
      // Skip only a backend that is unavailable. A mistyped variable or a fork is an error, since
      // going on would silently move the user's work to another device.
      if (state.status != POLYDEV_UNAVAILABLE && state.status != POLYDEV_OK) backend->StartOrFail();
      if (!state.devices.empty()) {
        found = backend;
        break;
      }
    }
  }
  return gpu_.compare_exchange_strong(settled, found) ? found : settled;
}

bool Registry::IsGpu(Backend& backend) {
  if (const Backend* settled = gpu_.load()) return settled == &backend;
  const std::string chosen = ChosenGpuName();
  const bool candidate =
      chosen.empty() ? backend.Load()->table.gpu_rank != 0 : chosen == backend.name();
  return candidate && Gpu() == &backend;
}

std::string Registry::WhyNoGpu() const {
  std::vector<std::string> reasons;
  for (Backend* backend : RankedBackends()) {
    reasons.push_back(Concat(backend->name(), ": ", backend->Start().reason));
  }
  if (reasons.empty()) reasons.emplace_back("no GPU backend is loaded");
  for (const auto& backend : backends_) {  // One that was not loaded may be a GPU's too.
    if (backend->Load() == nullptr && !backend->shadowed()) {
      reasons.push_back(Concat(backend->name(), ": ", backend->Start().reason));
    }
  }
  return Join(reasons, "; ");
}

}  // namespace polydev::core
