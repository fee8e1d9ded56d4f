// The process's backends, and what a place's type means.
#ifndef POLYDEV_CORE_REGISTRY_REGISTRY_H_
#define POLYDEV_CORE_REGISTRY_REGISTRY_H_

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/place/variables.h"
#include "core/registry/backend.h"
#include "core/registry/search.h"

namespace polydev::core {

class Registry {
 public:
  // Reads the variables and lists the plugin files at the first call. Throws, and tries again next
  // time, if a variable is malformed.
  static Registry& Get();

  const std::vector<std::unique_ptr<Backend>>& backends() const { return backends_; }
  const std::vector<SearchedPath>& searched() const { return searched_; }
  const BackendFilter& filter() const { return filter_; }

  // By its file's name, in any state but shadowed. Null if there is none. Opens nothing.
  Backend* Named(std::string_view name) const;

  // By `gpu`, a name or an alias. Throws, with all that a user needs to know, if there is none.
  Backend& Find(const std::string& type);

  // The backend that `gpu` means, or null if none has a device. The first answer stays.
  Backend* Gpu();

  // The same, but starts no driver unless `backend` is ranked or POLYDEV_GPU names it.
  bool IsGpu(Backend& backend);

  // The same, but null until something has asked.
  const Backend* settled_gpu() const { return gpu_.load(); }

  // Each GPU backend's reason for having no device.
  std::string WhyNoGpu() const;

 private:
  Registry();

  Backend* Aliased(std::string_view alias) const;
  Backend* ChosenGpu() const;
  std::vector<Backend*> RankedBackends() const;
  std::string Alternatives(const std::string& type) const;

  BackendFilter filter_;
  std::vector<SearchedPath> searched_;
  std::vector<std::unique_ptr<Backend>> backends_;
  std::atomic<Backend*> gpu_ = nullptr;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_REGISTRY_REGISTRY_H_
