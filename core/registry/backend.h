// One backend of the process, and what is known of its devices before they are opened.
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

// A visible device, as its plugin describes it.
struct DeviceRecord {
  uint32_t id;       // Unique in the process, and below kMostDevices.
  uint32_t ordinal;  // The plugin's own number for the device.
  polydev_device_info info;
  Tables tables;
  std::optional<Error> fault;  // Why the device is unusable. It still takes up its index.
};

// The outcome of starting a backend.
struct BackendState {
  uint32_t state = POLYDEV_BACKEND_READY;
  // Unless the backend is ready: the error for a caller that asks for one of its devices.
  polydev_status status = POLYDEV_OK;
  std::string reason;
  polydev_plugin_context* context = nullptr;
  std::vector<DeviceRecord> devices;
  // The <TYPE>_VISIBLE_DEVICES variables that were set when the backend started, as (name, value).
  std::vector<std::pair<std::string, std::string>> masks;

  static BackendState NotReady(uint32_t state, std::string_view reason,
                               polydev_status status = POLYDEV_UNAVAILABLE) {
    return {.state = state, .status = status, .reason = Printable(reason)};
  }

  // `masks` for a message: "SIM_VISIBLE_DEVICES='3,1'", or "" if there are none.
  std::string ShowMasks() const;
};

// A plugin file that the search has found. Loading a plugin and starting its driver are slow and
// may fail, so a backend takes these two steps only when they are first needed:
//
//   Load   opens the file and checks its table, which gives its aliases and its rank as a GPU.
//   Start  calls the plugin's `init` hook, which starts the driver, and lists the devices.
//
// Each step is taken once, and its outcome, good or bad, stays for the life of the process. A
// backend that fails therefore affects only the callers that ask for it. Thread-safe.
class Backend {
 public:
  // Pass `barred` for a file that must never be opened. Start then returns that state.
  Backend(PluginFile file, std::optional<BackendState> barred)
      : file_(std::move(file)), barred_(std::move(barred)) {}

  const std::string& name() const { return file_.name; }
  const std::string& path() const { return file_.path; }
  // Whether another file supplies the backend of this name.
  bool shadowed() const { return barred_ && barred_->state == POLYDEV_BACKEND_SHADOWED; }

  // Returns null if the file is barred or is no usable plugin. Start then gives the reason.
  const Plugin* Load();

  const BackendState& Start();

  // Like Start, but throws the reason if the backend has no devices.
  const BackendState& StartOrFail();

  // Whether a parent process started the driver, and the driver does not work in a forked child.
  // ForkError returns the error to give in that case.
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
  // The process generation that started the driver, and the API call that did. Both are set just
  // before `init`, and only if the plugin does not survive a fork.
  std::atomic<uint32_t> bound_to_generation_ = 0;
  const char* started_by_ = "";
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_REGISTRY_BACKEND_H_
