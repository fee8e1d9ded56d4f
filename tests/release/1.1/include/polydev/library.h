// The library itself: its version, errors, backends and named ranges. See polydev.h for the common
// rules.
#ifndef POLYDEV_LIBRARY_H_
#define POLYDEV_LIBRARY_H_

#include <polydev/types.h>

// Returns "MAJOR.MINOR.PATCH". Callback-safe.
POLYDEV_EXPORT const char* polydev_version(void);

// Returns a status in words, such as "out of memory". Callback-safe.
POLYDEV_EXPORT const char* polydev_status_name(polydev_status status);

// Returns the message of this thread's last failed call, or "". It is valid until the thread's
// next failed call, or its end. Callback-safe.
POLYDEV_EXPORT const char* polydev_last_error(void);

enum {
  POLYDEV_BACKEND_READY = 0,
  POLYDEV_BACKEND_NO_DEVICES = 1,
  POLYDEV_BACKEND_REJECTED = 2,  // It could not be loaded or started.
  POLYDEV_BACKEND_EXCLUDED = 3,  // By POLYDEV_BACKENDS.
  POLYDEV_BACKEND_SHADOWED = 4   // Another file of the same name serves.
};

typedef struct polydev_backend_info {
  uint32_t size;
  uint32_t state;  // POLYDEV_BACKEND_*
  const char* name;
  const char* path;
  const char* reason;     // Why it is not ready, or "".
  polydev_status status;  // What asking for one of its devices gives.
  uint32_t device_count;  // The visible ones.
} polydev_backend_info;

// Counts the plugin files on the search path, whatever their state. Opens none.
POLYDEV_EXPORT polydev_status polydev_backend_count(uint32_t* count);

// Describes one of them, in search order. This starts the backend, but opens no device. Set
// `info->size` first.
POLYDEV_EXPORT polydev_status polydev_backend_describe(uint32_t index, polydev_backend_info* info);

// Receives one fact, whose strings are valid until it returns. `problem` is 1 for a fact that
// needs the user's attention.
typedef void (*polydev_fact_visitor)(void* data, const char* section, const char* subject,
                                     const char* text, uint32_t problem);

// Reports all that decides which devices exist: versions, folders searched, backends, variables,
// the launcher and the default places. `visit` is a callback, run on this thread before the call
// returns. Starts every permitted backend. Malformed variables are facts here, not errors.
POLYDEV_EXPORT polydev_status polydev_diagnose(polydev_fact_visitor visit, void* data);

typedef struct polydev_interrupt {
  polydev_host_function check;
  void* data;
} polydev_interrupt;

// From now on, while this thread waits in any call, `check` is called as a callback about every 20
// ms. Any result but POLYDEV_OK ends that call with POLYDEV_INTERRUPTED. Queued work goes on, but a
// blocking collective fails its group, and stream.h names one more exception. NULL removes it. If
// `previous` is not NULL it receives what was set before. Callback-safe.
POLYDEV_EXPORT polydev_status polydev_set_interrupt(const polydev_interrupt* interrupt,
                                                    polydev_interrupt* previous);

// Open and close a named range on this thread. Ranges nest, 4096 deep at most. POLYDEV_TRACE draws
// them, and POLYDEV_VALIDATE names them in its messages; both keep the first 1024 bytes of `name`.
// Callback-safe.
POLYDEV_EXPORT polydev_status polydev_range_begin(const char* name);
POLYDEV_EXPORT polydev_status polydev_range_end(void);

#endif  // POLYDEV_LIBRARY_H_
