// A plugin whose native stream does nothing, so that a call's time is all the core's. Its events
// never complete: the core would answer for a completed one without asking.
#include <polydev/tables/stream.h>
#include <string.h>

// NOLINTBEGIN(misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"

static char handle;

static polydev_status init(const polydev_host* host, polydev_plugin_context** context,
                           uint32_t* device_count) {
  *device_count = 1;
  return POLYDEV_OK;
}

static polydev_status describe(polydev_plugin_context* context, uint32_t ordinal,
                               polydev_device_info* info) {
  return POLYDEV_OK;
}

static polydev_status open_device(polydev_plugin_context* context, uint32_t ordinal,
                                  polydev_plugin_device** device) {
  return POLYDEV_OK;
}

static polydev_status close_device(polydev_plugin_device* device) { return POLYDEV_OK; }

static polydev_status allocate(polydev_plugin_device* device, uint64_t size,
                               polydev_address* address) {
  static _Atomic uint64_t next = 4096;
  *address = (next += size) - size;
  return POLYDEV_OK;
}

static polydev_status deallocate(polydev_plugin_device* device, polydev_address address,
                                 uint64_t size) {
  return POLYDEV_OK;
}

static polydev_status copy(polydev_plugin_device* device, polydev_plugin_stream* stream,
                           uint64_t destination, uint64_t source, uint64_t size, uint32_t flags) {
  return POLYDEV_OK;
}

static polydev_status create_stream(polydev_plugin_device* device,
                                    const polydev_plugin_stream_desc* desc,
                                    polydev_plugin_stream** stream) {
  *stream = (polydev_plugin_stream*)&handle;
  return POLYDEV_OK;
}

static polydev_status on_stream(polydev_plugin_device* device, polydev_plugin_stream* stream) {
  return POLYDEV_OK;
}

static polydev_status queue_wait(polydev_plugin_device* device, polydev_plugin_stream* stream,
                                 polydev_plugin_event* event) {
  return POLYDEV_OK;
}

static polydev_status record(polydev_plugin_device* device, polydev_plugin_stream* stream,
                             uint32_t flags, polydev_plugin_event** event) {
  *event = (polydev_plugin_event*)&handle;
  return POLYDEV_OK;
}

static polydev_status destroy_event(polydev_plugin_device* device, polydev_plugin_event* event) {
  return POLYDEV_OK;
}

static polydev_status query_stream(polydev_plugin_device* device, polydev_plugin_stream* stream,
                                   polydev_status* outcome) {
  *outcome = POLYDEV_OK;
  return POLYDEV_OK;
}

static polydev_status query_event(polydev_plugin_device* device, polydev_plugin_event* event,
                                  polydev_status* outcome) {
  *outcome = POLYDEV_NOT_READY;
  return POLYDEV_OK;
}

static polydev_status wait_event(polydev_plugin_device* device, polydev_plugin_event* event,
                                 uint64_t timeout_ns, polydev_status* outcome) {
  return query_event(device, event, outcome);
}

static const void* get_table(polydev_plugin_context* context, uint32_t ordinal, const char* name) {
  static const polydev_stream_table kStreams = {
      .size = sizeof kStreams,
      .stream_create = create_stream,
      .stream_destroy = on_stream,
      .stream_query = query_stream,
      .stream_resume = on_stream,
      .stream_wait_event = queue_wait,
      .event_record = record,
      .event_destroy = destroy_event,
      .event_query = query_event,
      .event_wait = wait_event,
      .stream_wait_order = queue_wait,
  };
  return strcmp(name, POLYDEV_TABLE_STREAM) == 0 ? &kStreams : NULL;
}

// NOLINTEND(misc-unused-parameters)

const polydev_plugin* polydev_plugin_v1(void) {
  static const polydev_plugin kPlugin = {
      .size = sizeof kPlugin,
      .name = "null",
      .init = init,
      .device_describe = describe,
      .device_open = open_device,
      .device_close = close_device,
      .mem_alloc = allocate,
      .mem_free = deallocate,
      .copy = copy,
      .get_table = get_table,
  };
  return &kPlugin;
}
