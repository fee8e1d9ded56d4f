// A plugin as a vendor wrote it for release 1.0. Do not change it. With LONGER_TABLES it poses as
// one for a later release, whose tables have grown.
#include <polydev/plugin.h>
#include <polydev/tables/fill.h>
#include <polydev/tables/stream.h>
#include <stdlib.h>
#include <string.h>

#ifndef STREAM_FLAGS
#define STREAM_FLAGS 0
#endif

// Each table is followed by hooks that must never be called, and that its size may cover.
#define WITH_TAIL(Table)    \
  struct {                  \
    Table table;            \
    void (*later[2])(void); \
  }
#ifdef LONGER_TABLES
#define SIZE_OF(whole) sizeof(whole)
#else
#define SIZE_OF(whole) sizeof(whole).table
#endif

typedef polydev_plugin_device Device;
typedef polydev_plugin_stream Stream;
typedef polydev_plugin_event Event;

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

static char token;  // Every handle: all work ends before its hook returns.

static void* at(uint64_t address) { return (void*)(uintptr_t)address; }

static polydev_status init(const polydev_host* host, polydev_plugin_context** context,
                           uint32_t* count) {
  host->log(POLYDEV_LOG_DEBUG, "release %d", 1);
  *count = 1;
  return POLYDEV_OK;
}
static polydev_status describe(polydev_plugin_context* context, uint32_t ordinal,
                               polydev_device_info* info) {
  info->total_memory = 1 << 30;
  info->alignment = 256;
  return POLYDEV_OK;
}
static polydev_status open_device(polydev_plugin_context* context, uint32_t ordinal,
                                  Device** device) {
  *device = (Device*)&token;
  return POLYDEV_OK;
}
static polydev_status close_device(Device* device) { return POLYDEV_OK; }
static polydev_status allocate(Device* device, uint64_t size, polydev_address* address) {
  *address = (uintptr_t)aligned_alloc(256, (size + 255) / 256 * 256);
  return *address != 0 ? POLYDEV_OK : POLYDEV_OUT_OF_MEMORY;
}
static polydev_status deallocate(Device* device, polydev_address address, uint64_t size) {
  free(at(address));
  return POLYDEV_OK;
}
static polydev_status copy(Device* device, Stream* stream, uint64_t to, uint64_t from,
                           uint64_t size, uint32_t flags) {
  memcpy(at(to), at(from), size);
  return POLYDEV_OK;
}
static polydev_status fill(Device* device, Stream* stream, polydev_address address, uint64_t size,
                           const void* pattern, uint32_t width, uint32_t flags) {
  for (uint64_t offset = 0; offset < size; offset += width)
    memcpy(at(address + offset), pattern, width);
  return POLYDEV_OK;
}

static polydev_status create(Device* device, const polydev_plugin_stream_desc* desc,
                             Stream** stream) {
  *stream = (Stream*)&token;
  return POLYDEV_OK;
}
static polydev_status ignore_stream(Device* device, Stream* stream) { return POLYDEV_OK; }
static polydev_status query_stream(Device* device, Stream* stream, polydev_status* outcome) {
  return *outcome = POLYDEV_OK;
}
static polydev_status follow(Device* device, Stream* stream, Event* event) { return POLYDEV_OK; }
static polydev_status record(Device* device, Stream* stream, uint32_t flags, Event** event) {
  *event = (Event*)&token;
  return POLYDEV_OK;
}
static polydev_status ignore_event(Device* device, Event* event) { return POLYDEV_OK; }
static polydev_status query_event(Device* device, Event* event, polydev_status* outcome) {
  return *outcome = POLYDEV_OK;
}
static polydev_status await_event(Device* device, Event* event, uint64_t timeout,
                                  polydev_status* outcome) {
  return *outcome = POLYDEV_OK;
}

static const void* get_table(polydev_plugin_context* context, uint32_t ordinal, const char* name) {
  static const WITH_TAIL(polydev_fill_table)
      kFill = {{SIZE_OF(kFill), 1 | 4, fill}, {abort, abort}};
  static const WITH_TAIL(polydev_stream_table)
      kStream = {{SIZE_OF(kStream), STREAM_FLAGS, create, ignore_stream, query_stream,
                  ignore_stream, follow, record, ignore_event, query_event, await_event},
                 {abort, abort}};
  if (strcmp(name, POLYDEV_TABLE_FILL) == 0) return &kFill;
  return strcmp(name, POLYDEV_TABLE_STREAM) == 0 ? &kStream : NULL;
}
// NOLINTEND(misc-unused-parameters)

const polydev_plugin* polydev_plugin_v1(void) {
  static const WITH_TAIL(polydev_plugin) kPlugin = {{.size = SIZE_OF(kPlugin),
                                                     .name = "kept",
                                                     .init = init,
                                                     .device_describe = describe,
                                                     .device_open = open_device,
                                                     .device_close = close_device,
                                                     .mem_alloc = allocate,
                                                     .mem_free = deallocate,
                                                     .copy = copy,
                                                     .get_table = get_table},
                                                    {abort, abort}};
  return &kPlugin.table;
}
