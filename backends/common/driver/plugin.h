// The plugin of a backend that implements objects.h.
#ifndef POLYDEV_BACKENDS_COMMON_DRIVER_PLUGIN_H_
#define POLYDEV_BACKENDS_COMMON_DRIVER_PLUGIN_H_

#include <polydev/plugin.h>

namespace polydev::backend::driver {

// Adds the size and the hooks to a plugin's name, rank, aliases and masks.
polydev_plugin WithHooks(polydev_plugin plugin);

}  // namespace polydev::backend::driver

#endif  // POLYDEV_BACKENDS_COMMON_DRIVER_PLUGIN_H_
