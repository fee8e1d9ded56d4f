// One plugin file's way from found, through loaded, to started. Each step is taken once, when it is
// first needed, and its outcome stays.
#ifndef POLYDEV_CORE_REGISTRY_BACKEND_H_
#define POLYDEV_CORE_REGISTRY_BACKEND_H_

#include <polydev/library.h>
#include <polydev/plugin.h>

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/base/lazy.h"
#include "core/registry/plugin.h"
#include "core/registry/search.h"
#include "core/registry/tables.h"

namespace polydev::core {

inline constexpr uint32_t kMostDevicesPerBackend = 256;
inline constexpr uint32_t kMostDevices = 4096;

// What is known of a visible device before it is opened.
struct DeviceRecord {
  uint32_t id;       // Unique in the process, and below kMostDevices.
  uint32_t ordinal;  // The plugin's number for it.
  polydev_device_info info;
  Tables tables;
  std::optional<Error> fault;  // Why it is unusable. It keeps its index, and so do the others.
};

struct BackendState {
  uint32_t state = POLYDEV_BACKEND_READY;
  polydev_status status = POLYDEV_OK;
  std::string reason;
  polydev_plugin_context* context = nullptr;
  std::vector<DeviceRecord> devices;
  // The masks that were set when it started, as (name, value).
  std::vector<std::pair<std::string, std::string>> masks;

  static BackendState NotReady(uint32_t state, std::string reason,
                               polydev_status status = POLYDEV_UNAVAILABLE) {
    return {.state = state, .status = status, .reason = std::move(reason)};
  }

  // "SIM_VISIBLE_DEVICES='3,1'", or "".
  std::string ShowMasks() const;
};

class Backend {
 public:
  // `barred` is the state of a file that must not be opened.
  Backend(PluginFile file, std::optional<BackendState> barred)
      : file_(std::move(file)), barred_(std::move(barred)) {}

  const std::string& name() const { return file_.name; }
  const std::string& path() const { return file_.path; }
  bool shadowed() const { return barred_ && barred_->state == POLYDEV_BACKEND_SHADOWED; }

  // Opens the file. Null if it is barred or rejected; Start then gives the reason.
  const Plugin* Load();

  const BackendState& Start();

  // Like Start, but throws the reason unless it has devices.
  const BackendState& StartOrFail();

  // Whether its driver was started before a fork that it does not survive, and the error for that.
  bool LeftBehindByFork() const;
  Error ForkError() const;

 private:
  struct Loaded {
    std::optional<Plugin> plugin;
    std::string rejection;
  };

  const Loaded& LoadOnce();
  BackendState StartOnce();

  const PluginFile file_;
  const std::optional<BackendState> barred_;
  Lazy<Loaded> loaded_;
  Lazy<BackendState> started_;
  // Set before `init`, and only if the plugin does not survive a fork.
  std::atomic<uint32_t> bound_to_generation_ = 0;
  const char* started_by_ = "";
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_REGISTRY_BACKEND_H_
