// What a vendor implements: one exported function and seven hooks.
//
// A plugin is a file named libpolydev_<name>.so. It links nothing of Polydev, is never unloaded,
// and runs as trusted code in the framework's process. These rules hold for every hook, those of
// the optional tables in polydev/tables/ included:
//
//  - There is no current device. A hook may run on any thread, and several may run at once, also
//    on one stream. It leaves the vendor's per-thread state as it found it.
//  - The core has checked the arguments: handles are live, sizes are not 0, and ranges that it
//    knows are in bounds. Pointer arguments are valid until the hook returns, unless stated.
//  - A hook that does work takes a stream. NULL means: finish before returning, and wait for no
//    stream. A plugin without the stream table sees only NULL.
//  - The core frees or destroys nothing that queued work still uses.
//  - A hook reports failure by its status, best through polydev_host.fail. It never throws, exits
//    or aborts, and never calls the framework API. It refuses flags that it does not know.
//  - No hook is called once the process has begun to exit.
#ifndef POLYDEV_PLUGIN_H_
#define POLYDEV_PLUGIN_H_

#include <polydev/types.h>

// The plugin gives these their meaning; the core only passes them back.
typedef struct polydev_plugin_context polydev_plugin_context;
typedef struct polydev_plugin_device polydev_plugin_device;
typedef struct polydev_plugin_stream polydev_plugin_stream;
typedef struct polydev_plugin_event polydev_plugin_event;

enum { POLYDEV_LOG_ERROR = 0, POLYDEV_LOG_WARN = 1, POLYDEV_LOG_INFO = 2, POLYDEV_LOG_DEBUG = 3 };

// The core's services, for any thread, until the process ends. Members that a newer header has
// and the running core lacks read as NULL.
typedef struct polydev_host {
  uint32_t size;
  uint32_t reserved;

  // Explains the failure that the calling hook is about to return, and returns `status`:
  //   return host->fail(POLYDEV_OUT_OF_MEMORY, code, "acmeAlloc refused %zu bytes", size);
  // `vendor_code` is the driver's own error number, or 0. The core adds the call and the place.
  polydev_status (*fail)(polydev_status status, int64_t vendor_code, const char* format, ...)
      __attribute__((format(printf, 3, 4)));

  // Writes a line to standard error, if POLYDEV_LOG admits `level`.
  void (*log)(uint32_t level, const char* format, ...) __attribute__((format(printf, 2, 3)));

  // For a plugin with threads of its own: `stop` is called once when the process begins to exit,
  // ahead of the static destructors that may free what those threads use. It must return soon and
  // not call the driver. A forked child does not call what its parent registered.
  polydev_status (*at_exit)(void (*stop)(void* data), void* data);
} polydev_host;

// Flags of polydev_plugin.
enum {
  // After `init`, a forked child can go on using the plugin's devices and memory.
  POLYDEV_PLUGIN_SURVIVES_FORK = 1
};

// Values of polydev_plugin.device_class.
enum {
  POLYDEV_CLASS_ACCELERATOR = 0,
  POLYDEV_CLASS_HOST = 1,  // The `cpu` plugin, and no other.
  POLYDEV_CLASS_NONE = 2   // No devices: only `init` and plugin-wide tables.
};

// Flags of the `copy` hook. With neither, both sides are on the device. Never both.
enum { POLYDEV_COPY_FROM_HOST = 1, POLYDEV_COPY_TO_HOST = 2 };

// The ordinal with which `get_table` is asked for a plugin-wide table.
#define POLYDEV_NO_DEVICE UINT32_MAX

typedef struct polydev_plugin {
  uint32_t size;
  uint32_t flags;
  // The <name> of the file, and the type of its places: a lower-case letter, then up to 30
  // lower-case letters, digits and '_'.
  const char* name;

  // Starts the driver and counts its devices, 256 at most. Called once, before any other hook.
  // With no driver or no device, fail with POLYDEV_UNAVAILABLE and say which; for a malformed
  // environment variable, with POLYDEV_INVALID_ARGUMENT. The context may be NULL.
  polydev_status (*init)(const polydev_host* host, polydev_plugin_context** context,
                         uint32_t* device_count);

  // Fills in `info`, without opening the device. It arrives zeroed, with room for every member
  // that any release defines.
  polydev_status (*device_describe)(polydev_plugin_context* context, uint32_t ordinal,
                                    polydev_device_info* info);

  // Makes a device ready for work. Called at its first use, and never while it is open.
  polydev_status (*device_open)(polydev_plugin_context* context, uint32_t ordinal,
                                polydev_plugin_device** device);

  // Undoes `device_open`, after everything made from the device is gone. The core keeps its
  // devices open until the process ends, so today only `polydev conform` calls this.
  polydev_status (*device_close)(polydev_plugin_device* device);

  // Allocates `size` bytes, aligned as described. Exhaustion is POLYDEV_OUT_OF_MEMORY, and leaves
  // the device usable. A plugin whose driver has handles invents addresses for them.
  polydev_status (*mem_alloc)(polydev_plugin_device* device, uint64_t size,
                              polydev_address* address);

  // Frees an allocation, given the address and size of its `mem_alloc`.
  polydev_status (*mem_free)(polydev_plugin_device* device, polydev_address address, uint64_t size);

  // Copies `size` bytes between ranges that do not overlap, at any alignment. A host side is a
  // pointer, not necessarily pinned, and stays valid until the copy ends; it is read and written
  // in stream order.
  polydev_status (*copy)(polydev_plugin_device* device, polydev_plugin_stream* stream,
                         uint64_t destination, uint64_t source, uint64_t size, uint32_t flags);

  // Everything from here on is optional.

  // Returns a device's table by its versioned name, or NULL, without opening the device. A table
  // starts with its uint32_t size and lives as long as the process. Names that begin "polydev."
  // are ours; frameworks can ask for any other. The core does without a table of ours whose
  // `flags` or `reserved` have a bit that it does not know.
  const void* (*get_table)(polydev_plugin_context* context, uint32_t ordinal, const char* name);

  const char* version;  // Of the plugin, for `polydev doctor`.
  uint32_t device_class;
  // Not 0 for a GPU backend. The place `gpu` means the one of lowest rank that has a device.
  uint32_t gpu_rank;
  // Other types that its places may be written with, separated by commas.
  const char* aliases;
  // The variables by which the driver itself hides devices, separated by commas. If there are
  // none, the core applies <NAME>_VISIBLE_DEVICES.
  const char* mask_variables;
} polydev_plugin;

// The one function that a plugin exports. It touches no driver, and returns a constant table.
POLYDEV_EXPORT const polydev_plugin* polydev_plugin_v1(void);

#endif  // POLYDEV_PLUGIN_H_
