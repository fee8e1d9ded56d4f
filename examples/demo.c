// Pushes data through upload, kernel and download on three streams, and checks every byte.
//
//   cc demo.c -I PREFIX/include -ldl
//   ./a.out [PLACE] [FILE]
//
// Without a place, or with "", POLYDEV_DEVICE decides. Without a file it uses 256 MiB of its own;
// "-" is standard input. The exit status is 1 for a failure and 2 for malformed input.
#define _POSIX_C_SOURCE 200809L  // NOLINT(bugprone-reserved-identifier): for clock_gettime.

#include <errno.h>
#include <polydev/loader.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

// The device holds only kSlots chunks at a time, so the data may be larger than its memory.
enum { kSlots = 3, kLargestChunk = 4 << 20, kDefaultBytes = 256 << 20, kKey = 0x5a };
enum { kLongestFormat = 64, kThreads = 128, kBytesPerThread = 16 };
static const uint64_t kTimeoutNs = 60ULL * 1000 * 1000 * 1000;

static const polydev_api* api;

static void check(polydev_status status) {
  if (status == POLYDEV_OK) return;
  (void)fprintf(stderr, "demo: %s\n", api->last_error());
  exit(status == POLYDEV_INVALID_ARGUMENT ? 2 : 1);
}

static void fail(const char* subject, const char* cause) {
  (void)fprintf(stderr, "demo: %s: %s\n", subject, cause);
  exit(1);
}

// ---- The data.

typedef struct Data {
  uint8_t* bytes;
  size_t size;
} Data;

static uint8_t* resize(uint8_t* bytes, size_t size) {
  uint8_t* resized = realloc(bytes, size + 1);
  if (resized == NULL) fail("the data", "does not fit in the host's memory");
  return resized;
}

static Data generate(void) {
  const Data data = {resize(NULL, kDefaultBytes), kDefaultBytes};
  uint64_t state = 1;
  for (size_t i = 0; i < data.size; i += sizeof state) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    memcpy(data.bytes + i, &state, sizeof state);
  }
  return data;
}

// Reads to the end, since a pipe has no size to ask for.
static Data read_file(const char* path) {
  FILE* file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
  if (file == NULL) fail(path, strerror(errno));
  Data data = {NULL, 0};
  for (size_t capacity = 1 << 20; data.bytes == NULL || !feof(file); capacity *= 2) {
    data.bytes = resize(data.bytes, capacity);
    data.size += fread(data.bytes + data.size, 1, capacity - data.size, file);
    if (ferror(file)) fail(path, strerror(errno));
  }
  (void)fclose(file);
  return data;
}

// ---- The kernel. Applying it twice, or not at all, gives another result.

static uint8_t scrambled(uint8_t byte, uint8_t key) { return (uint8_t)(byte + key); }

static polydev_status scramble(const polydev_grid* grid, const polydev_host_arg* args,
                               uint32_t arg_count) {
  (void)grid;
  if (arg_count != 3) return POLYDEV_INVALID_ARGUMENT;
  uint8_t* bytes = args[0].data;
  const uint64_t size = args[0].size;
  const uint8_t key = *(const uint8_t*)args[1].data;
  uint64_t i = 0;
  for (; i + 64 <= size; i += 64) {  // Compilers vectorise a loop of fixed length even at -O2.
    for (int j = 0; j < 64; ++j) bytes[i + j] = scrambled(bytes[i + j], key);
  }
  for (; i < size; ++i) bytes[i] = scrambled(bytes[i], key);
  return POLYDEV_OK;
}

// Finds the same kernel in one of the device's own formats, among those that are installed with
// Polydev, whose source is in kernels/. Sets `format` to "" if there is none.
static Data find_image(const polydev_device_properties* device, char format[kLongestFormat]) {
  polydev_device* cpu = NULL;
  polydev_device_properties host = {.size = sizeof host};
  check(api->device_find("cpu", &cpu));
  check(api->device_describe(cpu, &host));
  const int folder = (int)(strrchr(host.plugin_path, '/') - host.plugin_path);
  for (const char* rest = device->kernel_formats; *rest != '\0'; rest += strspn(rest, ", ")) {
    const int length = (int)strcspn(rest, ", ");
    (void)snprintf(format, kLongestFormat, "%.*s", length, rest);
    rest += length;
    for (int general = 0; general < 2; ++general) {
      char path[4096];
      (void)snprintf(path, sizeof path, "%.*s/../../share/polydev/kernels/sample.%s%s%s", folder,
                     host.plugin_path, general ? "" : device->info->architecture,
                     general ? "" : ".", format);
      if (access(path, R_OK) == 0) return read_file(path);
    }
  }
  format[0] = '\0';
  return (Data){NULL, 0};
}

// Returns NULL if the device takes none of the kernel's formats.
static polydev_kernel* load_kernel(polydev_device* device,
                                   const polydev_device_properties* properties) {
  char format[kLongestFormat];
  const Data image = find_image(properties, format);
  const polydev_host_kernel_entry functions[] = {{"scramble", scramble}};
  const bool own = image.bytes != NULL;
  const polydev_module_desc desc = {.size = sizeof desc,
                                    .device = device,
                                    .format = own ? format : POLYDEV_FORMAT_HOST_FUNCTIONS,
                                    .image = own ? (const void*)image.bytes : functions,
                                    .image_size = own ? image.size : sizeof functions};
  polydev_module* module = NULL;
  const polydev_status status = api->module_load(&desc, &module);
  free(image.bytes);
  if (status == POLYDEV_UNSUPPORTED && !own) {
    puts(
        "kernel      none: the device takes none of the demo's kernel formats, so only the round "
        "trip is checked");
    return NULL;
  }
  check(status);
  printf("kernel      scramble (%s)\n", desc.format);
  polydev_kernel* kernel = NULL;
  check(api->kernel_find(module, "scramble", &kernel));
  api->module_release(module);
  return kernel;
}

// ---- The pipeline.

enum { kUpload, kCompute, kDownload, kStages };

typedef struct Pipeline {
  polydev_kernel* kernel;
  polydev_stream* streams[kStages];
  polydev_buffer* slots[kSlots];
  polydev_event* done[kSlots][kStages];  // The slot's latest chunk has passed the stage.
  size_t chunk;
} Pipeline;

static Pipeline create_pipeline(polydev_device* device,
                                const polydev_device_properties* properties) {
  const polydev_device_info* info = properties->info;
  Pipeline pipeline = {.kernel = load_kernel(device, properties), .chunk = kLargestChunk};
  while (pipeline.chunk > 256 &&
         ((info->total_memory != 0 && pipeline.chunk * kSlots > info->total_memory) ||
          (info->max_allocation != 0 && pipeline.chunk > info->max_allocation))) {
    pipeline.chunk /= 2;
  }
  const polydev_stream_desc stream_desc = {.size = sizeof stream_desc, .device = device};
  const polydev_buffer_desc slot_desc = {
      .size = sizeof slot_desc, .device = device, .bytes = pipeline.chunk};
  for (int slot = 0; slot < kSlots; ++slot)
    check(api->buffer_create(&slot_desc, &pipeline.slots[slot]));
  for (int stage = 0; stage < kStages; ++stage) {
    check(api->stream_create(&stream_desc, &pipeline.streams[stage]));
    for (int slot = 0; slot < kSlots; ++slot)
      check(api->event_create(NULL, &pipeline.done[slot][stage]));
  }
  return pipeline;
}

static void destroy_pipeline(const Pipeline* pipeline) {
  api->kernel_release(pipeline->kernel);
  for (int slot = 0; slot < kSlots; ++slot) api->buffer_release(pipeline->slots[slot]);
  for (int stage = 0; stage < kStages; ++stage) {
    api->stream_release(pipeline->streams[stage]);
    for (int slot = 0; slot < kSlots; ++slot) api->event_release(pipeline->done[slot][stage]);
  }
}

static void queue_chunk(const Pipeline* pipeline, size_t slot, polydev_pointer from,
                        polydev_pointer to, size_t size) {
  const polydev_pointer memory = polydev_at(pipeline->slots[slot], 0);
  const uint8_t key = kKey;
  const uint64_t count = size;
  const polydev_grid grid = {.blocks = {(uint32_t)(size / kThreads / kBytesPerThread + 1), 1, 1},
                             .threads = {kThreads, 1, 1}};
  const polydev_arg args[] = {
      {.kind = POLYDEV_ARG_READ_WRITE, .at = memory, .bytes = size},
      {.kind = POLYDEV_ARG_VALUE, .at = polydev_at_host(&key), .bytes = sizeof key},
      {.kind = POLYDEV_ARG_VALUE, .at = polydev_at_host(&count), .bytes = sizeof count}};
  for (int stage = 0; stage < kStages; ++stage) {
    polydev_stream* stream = pipeline->streams[stage];
    // Each stage follows the one before; an upload follows the download that frees its slot.
    check(api->stream_wait_event(stream, pipeline->done[slot][(stage + kStages - 1) % kStages], 0));
    if (stage == kUpload) check(api->copy(stream, memory, from, size, 0));
    if (stage == kCompute && pipeline->kernel != NULL)
      check(api->launch(stream, pipeline->kernel, &grid, args, 3, 0));
    if (stage == kDownload) check(api->copy(stream, to, memory, size, 0));
    check(api->event_record(pipeline->done[slot][stage], stream, 0));
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

// Returns the seconds that it took.
static double run(const Pipeline* pipeline, polydev_device* device, Data input, uint8_t* output) {
  polydev_buffer* pinned[2];
  for (int i = 0; i < 2; ++i) {
    const polydev_buffer_desc desc = {.size = sizeof desc,
                                      .flags = POLYDEV_BUFFER_PINNED,
                                      .device = device,
                                      .bytes = input.size,
                                      .host_memory = i == 0 ? input.bytes : output};
    check(api->buffer_create(&desc, &pinned[i]));
  }
  const double start = now();
  for (size_t offset = 0; offset < input.size; offset += pipeline->chunk) {
    const size_t left = input.size - offset;
    queue_chunk(pipeline, offset / pipeline->chunk % kSlots, polydev_at(pinned[0], offset),
                polydev_at(pinned[1], offset), left < pipeline->chunk ? left : pipeline->chunk);
  }
  check(api->stream_synchronize(pipeline->streams[kDownload], kTimeoutNs));
  const double seconds = now() - start;
  for (int i = 0; i < 2; ++i) api->buffer_release(pinned[i]);
  return seconds;
}

int main(int argc, char** argv) {
  if (argc > 3 || (argc > 1 && argv[1][0] == '-')) {
    const bool help = argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0);
    (void)fprintf(help ? stdout : stderr, "usage: demo [PLACE] [FILE]\n");
    return help ? 0 : 2;
  }
  char error[1024];
  api = polydev_load(NULL, error, sizeof error);
  if (api == NULL) fail("loading", error);

  polydev_device* device = NULL;
  polydev_device_properties properties = {.size = sizeof properties};
  check(api->device_find(argc > 1 && argv[1][0] != '\0' ? argv[1] : NULL, &device));
  check(api->device_describe(device, &properties));
  printf("device      %s (%s)\nplugin      %s\n", properties.place, properties.info->name,
         properties.plugin_path);

  const Data input = argc > 2 ? read_file(argv[2]) : generate();
  const Pipeline pipeline = create_pipeline(device, &properties);
  const uint8_t key = pipeline.kernel != NULL ? kKey : 0;

  // Every byte starts out wrong, so that one which is never written shows.
  uint8_t* output = resize(NULL, input.size);
  for (size_t i = 0; i < input.size; ++i) output[i] = (uint8_t)~scrambled(input.bytes[i], key);
  const double seconds = run(&pipeline, device, input, output);
  destroy_pipeline(&pipeline);

  size_t right = 0;
  while (right < input.size && output[right] == scrambled(input.bytes[right], key)) ++right;
  if (right == input.size) {
    printf("checked     %zu bytes, all correct\nthroughput  %.2f GiB/s (%.1f ms)\n", input.size,
           (double)input.size / (1 << 30) / seconds, seconds * 1e3);
  } else {
    (void)fprintf(stderr, "demo: byte %zu is %d, but should be %d\n", right, output[right],
                  scrambled(input.bytes[right], key));
  }
  free(output);
  free(input.bytes);
  return right == input.size ? 0 : 1;
}
