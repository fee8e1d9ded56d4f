// A seven-hook plugin on malloc, built under many names with the traits and faults that BUILD sets.
// At run time:
//   FAKE_LOG             a file to which it appends "<name> <what happened>"
//   FAKE_<name>_DEVICES  its device count (default 2); -1 is a missing driver
//   FAKE_HOLD            "<hook>:<file>": that hook waits while the file exists
//   FAKE_<name>_FAULT    "<hook>:hang", "<hook>:abort" or "<hook>:exit": what that hook does
#define _POSIX_C_SOURCE 200809L  // NOLINT(bugprone-reserved-identifier)

#include <fcntl.h>
#include <polydev/tables/stream.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define TEXT_OF(x) #x
#define TEXT(x) TEXT_OF(x)
#define NAME TEXT(FAKE_NAME)

// NOLINTBEGIN(misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"

static void strike(const char* hook) {
  const char* fault = getenv("FAKE_" NAME "_FAULT");
  const size_t length = strlen(hook);
  if (fault == NULL || strncmp(fault, hook, length) != 0) return;
  if (strcmp(fault + length, ":abort") == 0) abort();
  if (strcmp(fault + length, ":exit") == 0) _exit(0);
  while (strcmp(fault + length, ":hang") == 0) pause();
}

static void note(const char* what) {
  strike(what);
  const char* path = getenv("FAKE_LOG");
  const int file = path != NULL ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;
  if (file >= 0) {
    char line[100];
    if (write(file, line, (size_t)snprintf(line, sizeof line, NAME " %s\n", what)) < 0) abort();
    close(file);
  }
  const char* hold = getenv("FAKE_HOLD");
  const size_t length = strlen(what);
  if (hold == NULL || strncmp(hold, what, length) != 0 || hold[length] != ':') return;
  while (access(hold + length + 1, F_OK) == 0)
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

__attribute__((constructor)) static void on_load(void) { note("loaded"); }

// Every one of these plugins exports this same symbol.
POLYDEV_EXPORT const char* fake_identity(void) { return NAME; }

#ifdef FAKE_NEEDS_SYMBOL
POLYDEV_EXPORT int FAKE_NEEDS_SYMBOL(void);
POLYDEV_EXPORT int fake_call_missing(void) { return FAKE_NEEDS_SYMBOL(); }
#endif

static polydev_status init(const polydev_host* host, polydev_plugin_context** context,
                           uint32_t* device_count) {
  note("init");
#ifdef FAKE_NEWER
  // A service that only a later core has must read as NULL.
  if (*(void* const*)(host + 1) != NULL) return POLYDEV_FAILED;
#endif
  const char* text = getenv("FAKE_" NAME "_DEVICES");
  const long count = text != NULL ? strtol(text, NULL, 10) : 2;
  if (count < 0) return host->fail(POLYDEV_UNAVAILABLE, 34, "the %s driver is not installed", NAME);
  *device_count = (uint32_t)count;
  return POLYDEV_OK;
}

static polydev_status describe(polydev_plugin_context* context, uint32_t ordinal,
                               polydev_device_info* info) {
  strike("device_describe");
#ifdef FAKE_NEWER
  memset(info + 1, 0xff, 256);
#endif
#ifdef FAKE_BROKEN_ORDINAL
  if (ordinal == FAKE_BROKEN_ORDINAL) return 700;
#endif
#ifdef FAKE_HOST_ACCESSIBLE
  info->flags = POLYDEV_DEVICE_HOST_ACCESSIBLE;
#endif
  (void)snprintf(info->name, sizeof info->name, "%s %u", fake_identity(), ordinal);
  info->total_memory = 1 << 30;
  return POLYDEV_OK;
}

static polydev_status open_device(polydev_plugin_context* context, uint32_t ordinal,
                                  polydev_plugin_device** device) {
  note("device_open");
  return POLYDEV_OK;
}

static polydev_status close_device(polydev_plugin_device* device) { return POLYDEV_OK; }

static polydev_status allocate(polydev_plugin_device* device, uint64_t size,
                               polydev_address* address) {
  note("mem_alloc");
  *address = size <= 1 << 30 ? (uintptr_t)malloc(size) : 0;
  return *address != 0 ? POLYDEV_OK : POLYDEV_OUT_OF_MEMORY;
}

static polydev_status deallocate(polydev_plugin_device* device, polydev_address address,
                                 uint64_t size) {
  note("mem_free");
  free((void*)(uintptr_t)address);
  return POLYDEV_OK;
}

static polydev_status copy(polydev_plugin_device* device, polydev_plugin_stream* stream,
                           uint64_t destination, uint64_t source, uint64_t size, uint32_t flags) {
  note("copy");
  if (stream != NULL) abort();
#ifdef FAKE_DROPS_LAST_BYTE
  --size;
#endif
  memcpy((void*)(uintptr_t)destination, (const void*)(uintptr_t)source, size);
  return POLYDEV_OK;
}

static const void* get_table(polydev_plugin_context* context, uint32_t ordinal, const char* name) {
#if defined(FAKE_OLDER)
  abort();  // It lies beyond the size of this plugin's table.
#elif defined(FAKE_EMPTY_STREAM_TABLE)
  static const polydev_stream_table kStreams = {.size = sizeof kStreams};
  if (strcmp(name, POLYDEV_TABLE_STREAM) == 0) return &kStreams;
#endif
  return NULL;
}

// NOLINTEND(misc-unused-parameters)

#ifdef FAKE_NO_ENTRY
#define polydev_plugin_v1 polydev_plugin_v0
#endif

POLYDEV_EXPORT const polydev_plugin* polydev_plugin_v1(void) {
  static struct {
    polydev_plugin known;
    char later[64];
  } table = {{.size = sizeof(polydev_plugin),
              .name = NAME,
              .init = init,
              .device_describe = describe,
              .device_open = open_device,
              .device_close = close_device,
              .mem_alloc = allocate,
              .mem_free = deallocate,
              .copy = copy,
              .get_table = get_table,
              .version = "7.3"}};
  polydev_plugin* plugin = &table.known;
#ifdef FAKE_OLDER
  plugin->size = offsetof(polydev_plugin, get_table);
#endif
#ifdef FAKE_NEWER
  plugin->size = sizeof table;
  memset(table.later, 0xff, sizeof table.later);
#endif
#ifdef FAKE_NO_COPY
  plugin->copy = NULL;
#endif
#ifdef FAKE_NO_DEVICES
  *plugin = (polydev_plugin){
      .size = sizeof *plugin, .name = NAME, .init = init, .device_class = POLYDEV_CLASS_NONE};
#endif
#ifdef FAKE_RANK
  plugin->gpu_rank = FAKE_RANK;
  plugin->mask_variables = "FAKE_AFFINITY_MASK,FAKE_OUTER_MASK";
#endif
#ifdef FAKE_ALIASES
  plugin->aliases = "hip, dcu";
#endif
  return plugin;
}
