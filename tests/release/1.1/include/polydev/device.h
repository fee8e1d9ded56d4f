// Places and devices. See polydev.h for the common rules.
//
// Finding a device starts its backend; the device itself is opened by the first call that needs
// its memory or its streams.
#ifndef POLYDEV_DEVICE_H_
#define POLYDEV_DEVICE_H_

#include <polydev/types.h>

// Two handles are equal exactly when they are the same device.
typedef struct polydev_device polydev_device;

// Timeouts are in nanoseconds. This one never expires.
#define POLYDEV_FOREVER UINT64_MAX

// The index of a place that has none, such as "gpu": FLAGS_selected_<type>s decides, else the
// launcher's local rank, else it is 0.
enum { POLYDEV_DEFAULT_INDEX = -1 };

typedef struct polydev_place {
  char type[32];  // In lower case.
  int32_t index;
} polydev_place;

// Parses "TYPE" or "TYPE:INDEX". Knows no backend, and loads none. Callback-safe.
POLYDEV_EXPORT polydev_status polydev_place_parse(const char* text, polydev_place* place);

// Resolves a place's text. NULL is the default place: POLYDEV_DEVICE, else `gpu` if there is one,
// else `cpu`. Malformed text is POLYDEV_INVALID_ARGUMENT; no such device, POLYDEV_UNAVAILABLE.
POLYDEV_EXPORT polydev_status polydev_device_find(const char* place, polydev_device** device);

// The same, from a type and an index or POLYDEV_DEFAULT_INDEX.
POLYDEV_EXPORT polydev_status polydev_device_get(const char* type, int32_t index,
                                                 polydev_device** device);

// Counts a type's visible devices: 0 for a type that is unknown or whose backend is not ready.
// Only a malformed type or variable is an error.
POLYDEV_EXPORT polydev_status polydev_device_count(const char* type, uint32_t* count);

typedef struct polydev_device_properties {
  uint32_t size;
  uint32_t index;     // Among its backend's visible devices.
  const char* place;  // Its one printed name: "cpu", "gpu:0", "sim:1".
  const char* backend;
  const char* plugin_path;
  const char* kernel_formats;  // Best first, separated by commas; "" if it takes no kernels.
  const polydev_device_info* info;
  uint32_t ordinal;  // Its plugin's number for it, before the core applied a mask.
  uint32_t reserved;
} polydev_device_properties;

// Opens nothing. Set `properties->size` first.
POLYDEV_EXPORT polydev_status polydev_device_describe(polydev_device* device,
                                                      polydev_device_properties* properties);

enum { POLYDEV_ABSENT = 0, POLYDEV_EMULATED = 1, POLYDEV_NATIVE = 2 };

// Gives the name of capability number `index` ("stream", "fill", ...), and whether it is native,
// emulated or absent on the device. Past the last one, `*name` is NULL. Opens nothing.
POLYDEV_EXPORT polydev_status polydev_device_capability(polydev_device* device, uint32_t index,
                                                        const char** name, uint32_t* support);

// Gives this thread's current device: the one that it set, else the default place's.
POLYDEV_EXPORT polydev_status polydev_device_current(polydev_device** device);

// Sets this thread's current device; NULL unsets it. If `previous` is not NULL it receives what
// was set before, possibly NULL, so that a guard can restore it. Opens nothing. Callback-safe.
POLYDEV_EXPORT polydev_status polydev_device_set_current(polydev_device* device,
                                                         polydev_device** previous);

// Synchronises every stream of the device, released ones included. If several have failed, it
// reports and clears one error in each call. Opens nothing.
POLYDEV_EXPORT polydev_status polydev_device_synchronize(polydev_device* device,
                                                         uint64_t timeout_ns);

#endif  // POLYDEV_DEVICE_H_
