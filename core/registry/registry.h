// The list of the process's backends.
#ifndef POLYDEV_CORE_REGISTRY_REGISTRY_H_
#define POLYDEV_CORE_REGISTRY_REGISTRY_H_

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/place/variables.h"
#include "core/registry/backend.h"
#include "core/registry/search.h"

namespace polydev::core {

// Holds one Backend for each plugin file on the search path, and resolves the type of a place to
// one of them. A type is a backend's name ("cuda"), an alias that a plugin declares, or "gpu",
// which means the best-ranked backend that has a device.
//
// The list is fixed when the registry is made, and a lookup opens as few plugins as it can: a name
// needs none, an alias loads them, and "gpu" also starts their drivers in turn. Thread-safe.
class Registry {
 public:
  // The first call reads the environment and lists the plugin files. If a variable is malformed,
  // the call throws and the next call tries again.
  static Registry& Get();

  const std::vector<std::unique_ptr<Backend>>& backends() const { return backends_; }
  const std::vector<SearchedPath>& searched() const { return searched_; }
  const BackendFilter& filter() const { return filter_; }

  // Returns the backend whose file is libpolydev_<name>.so, or null. Opens no plugin.
  Backend* Named(std::string_view name) const;

  // Returns the backend for a place's type. If there is none, throws an error that says why.
  Backend& Find(const std::string& type);

  // Returns the backend that "gpu" means, or null if none has a device. Once a backend has been
  // found, the answer never changes.
  Backend* Gpu();

  // Whether Gpu() returns `backend`. Starts no driver unless `backend` is a candidate: its plugin
  // ranks itself as a GPU, or POLYDEV_GPU names it.
  bool IsGpu(Backend& backend);

  // What Gpu() has returned before, or null. Starts no driver.
  const Backend* settled_gpu() const { return gpu_.load(); }

  // For messages: each GPU backend's reason for having no device.
  std::string WhyNoGpu() const;

 private:
  Registry();

  Backend* Aliased(std::string_view alias) const;
  // The backend that POLYDEV_GPU names, or null if the variable is unset.
  Backend* ChosenGpu() const;
  // The backends that rank themselves as GPUs, best first.
  std::vector<Backend*> RankedBackends() const;
  // For the message about an unknown type: the known types, and a guess at the one that was meant.
  std::string Alternatives(const std::string& type) const;

  BackendFilter filter_;
  std::vector<SearchedPath> searched_;
  std::vector<std::unique_ptr<Backend>> backends_;
  std::map<std::string, Backend*, std::less<>> by_name_;  // Without the shadowed backends.
  std::atomic<Backend*> gpu_ = nullptr;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_REGISTRY_REGISTRY_H_
