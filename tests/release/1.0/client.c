// A program as it was written for release 1.0. Do not change it.
#include <polydev/loader.h>

static const polydev_api* api;

static void check(polydev_status status) {
  if (status == POLYDEV_OK) return;
  puts(api->last_error());
  exit(1);
}

int main(int argc, char** argv) {
  api = polydev_load(NULL, NULL, 0);
  if (api == NULL || argc != 2) return 2;
  polydev_device* device = NULL;
  polydev_device_properties properties = {.size = sizeof properties};
  check(api->device_find(argv[1], &device));
  check(api->device_describe(device, &properties));

  const polydev_stream_desc stream_desc = {.size = sizeof stream_desc, .device = device};
  polydev_stream* stream = NULL;
  check(api->stream_create(&stream_desc, &stream));
  const polydev_buffer_desc buffer_desc = {
      .size = sizeof buffer_desc, .bytes = 12, .stream = stream};
  polydev_buffer* buffer = NULL;
  check(api->buffer_create(&buffer_desc, &buffer));

  // The first word of Philox's first block for the seed 0 is a published one.
  const uint32_t seven = 7;
  polydev_graph* graph = NULL;
  check(api->graph_create(NULL, &graph));
  check(api->graph_begin(graph, stream));
  check(api->fill(stream, polydev_at(buffer, 0), 4, &seven, sizeof seven, 0));
  check(api->random_fill(stream, polydev_at(buffer, 8), 1, POLYDEV_DRAW_BITS, 0, 0, 0));
  check(api->graph_end(graph));
  check(api->graph_replay(graph, stream, 0));

  const polydev_group_desc group_desc = {.size = sizeof group_desc, .device = device};
  polydev_group* group = NULL;
  check(api->group_create(&group_desc, &group));
  const polydev_collective sum = {.size = sizeof sum,
                                  .kind = POLYDEV_ALL_REDUCE,
                                  .group = group,
                                  .stream = stream,
                                  .output = polydev_at(buffer, 4),
                                  .input = polydev_at(buffer, 0),
                                  .count = 1,
                                  .type = POLYDEV_INT32};
  polydev_event* task = NULL;
  check(api->collectives_run(&sum, 1, 0, &task));
  check(api->stream_wait_event(stream, task, 0));

  uint32_t words[3] = {0};
  polydev_memory_stats stats = {.size = sizeof stats};
  check(api->copy(stream, polydev_at_host(words), polydev_at(buffer, 0), sizeof words, 0));
  api->graph_release(graph);
  check(api->stream_synchronize(stream, POLYDEV_FOREVER));
  check(api->memory_describe(device, &stats));
  printf("%s: %u %u %x, %u bytes\n", properties.place, words[0], words[1], words[2],
         (unsigned)stats.allocated);
  api->event_release(task);
  api->group_release(group);
  api->buffer_release(buffer);
  api->stream_release(stream);
  return 0;
}
