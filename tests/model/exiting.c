// `exiting PLACE CASE` queues the case's work and returns from main without waiting for it. Its
// atexit handler, which runs after Polydev has stopped, prints what became of the work.
#define _POSIX_C_SOURCE 200809L  // NOLINT(bugprone-reserved-identifier)

#include <polydev/loader.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

static const polydev_api* api;
static polydev_device* device;
static polydev_stream* stream;

static int32_t own_memory;
static const int32_t* result = &own_memory;
static atomic_int calls;
static atomic_bool gate_reached;
static atomic_bool gate_open;

static void Check(polydev_status status) {
  if (status == POLYDEV_OK) return;
  (void)fprintf(stderr, "%s\n", api->last_error());
  _Exit(1);
}

static void Sleep(long milliseconds) {
  const struct timespec time = {.tv_nsec = milliseconds * 1000000};
  nanosleep(&time, NULL);
}

static void Report(void) {
  Sleep(20);  // Work that was left running would now show.
  printf("value %d, calls %d\n", *result, atomic_load(&calls));
}

static polydev_buffer* Allocate(uint64_t bytes, uint32_t flags) {
  const polydev_buffer_desc desc = {
      .size = sizeof desc, .flags = flags, .device = device, .bytes = bytes, .stream = stream};
  polydev_buffer* buffer = NULL;
  Check(api->buffer_create(&desc, &buffer));
  return buffer;
}

static polydev_buffer* FilledWord(void) {
  const int32_t value = 7;
  polydev_buffer* word = Allocate(sizeof value, 0);
  Check(api->fill(stream, polydev_at(word, 0), sizeof value, &value, sizeof value, 0));
  return word;
}

static polydev_status Count(void* unused) {
  (void)unused;
  ++calls;
  return POLYDEV_OK;
}

static polydev_status CountAndFail(void* unused) {
  Count(unused);
  return POLYDEV_FAILED;
}

static polydev_status Gate(void* unused) {
  (void)unused;
  gate_reached = 1;
  while (!gate_open) Sleep(1);
  return POLYDEV_OK;
}

static void* OpenGateAtExit(void* unused) {
  while (api->stream_query(stream) != POLYDEV_SHUTTING_DOWN) Sleep(1);
  gate_open = 1;
  return unused;
}

// Whatever is queued next is still waiting when the process begins to exit.
static void HoldStreamUntilExit(void) {
  Check(api->call_host(stream, Gate, NULL, NULL, 0));
  while (!gate_reached) Sleep(1);
  pthread_t opener;
  if (pthread_create(&opener, NULL, OpenGateAtExit, NULL) != 0) _Exit(1);
  pthread_detach(opener);
}

static void UseOnlyLibraryBuffers(void) {
  polydev_buffer* pinned = Allocate(sizeof *result, POLYDEV_BUFFER_PINNED);
  polydev_buffer_info info = {.size = sizeof info};
  Check(api->buffer_describe(pinned, &info));
  *(int32_t*)info.host_memory = 0;
  result = info.host_memory;
  polydev_buffer* word = FilledWord();
  HoldStreamUntilExit();
  Check(api->copy(stream, polydev_at(pinned, 0), polydev_at(word, 0), sizeof *result, 0));
  api->buffer_release(word);
}

static void CallHostFunction(void) {
  HoldStreamUntilExit();
  Check(api->call_host(stream, Count, NULL, NULL, 0));
}

static void CopyToOwnMemory(void) {
  polydev_buffer* word = FilledWord();
  HoldStreamUntilExit();
  Check(api->copy(stream, polydev_at_host(&own_memory), polydev_at(word, 0), sizeof own_memory, 0));
}

static void LeaveAnError(void) {
  Check(api->call_host(stream, CountAndFail, NULL, NULL, 0));
  while (calls == 0) Sleep(1);
}

static void LeaveAnErrorInAReleasedStream(void) {
  LeaveAnError();
  api->stream_release(stream);
}

static void ReadAnError(void) {
  LeaveAnError();
  if (api->stream_synchronize(stream, POLYDEV_FOREVER) != POLYDEV_FAILED) _Exit(1);
}

static void ReadAnErrorThroughAnEvent(void) {
  LeaveAnError();
  const polydev_event_desc desc = {.size = sizeof desc};
  polydev_event* event = NULL;
  Check(api->event_create(&desc, &event));
  Check(api->event_record(event, stream, 0));
  if (api->event_synchronize(event, POLYDEV_FOREVER) != POLYDEV_FAILED) _Exit(1);
}

// The upload from the program's memory has ended, although only an event has said so.
static void UploadFirst(void) {
  polydev_buffer* word = Allocate(sizeof own_memory, 0);
  polydev_event* event = NULL;
  Check(api->copy(stream, polydev_at(word, 0), polydev_at_host(&own_memory), sizeof own_memory, 0));
  Check(api->event_create(NULL, &event));
  Check(api->event_record(event, stream, 0));
  Check(api->event_synchronize(event, POLYDEV_FOREVER));
  UseOnlyLibraryBuffers();
}

// Goes on with a wrapper of the default stream's native stream.
static void Borrow(void) {
  polydev_wrap_desc desc = {.size = sizeof desc, .device = device};
  Check(api->stream_default(device, &stream));
  Check(api->stream_native(stream, &desc.native));
  Check(api->stream_wrap(&desc, &stream));
}

static void CallHostFunctionOnABorrowedStream(void) {
  Borrow();
  CallHostFunction();
}

static void LeaveAnErrorInABorrowedStream(void) {
  Borrow();
  LeaveAnError();
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } kCases[] = {{"library_buffers", UseOnlyLibraryBuffers},
                {"host_function", CallHostFunction},
                {"own_memory", CopyToOwnMemory},
                {"unread_error", LeaveAnError},
                {"unread_error_released", LeaveAnErrorInAReleasedStream},
                {"upload_first", UploadFirst},
                {"borrowed_host_function", CallHostFunctionOnABorrowedStream},
                {"borrowed_error", LeaveAnErrorInABorrowedStream},
                {"read_error", ReadAnError},
                {"read_error_of_event", ReadAnErrorThroughAnEvent}};
  if (argc != 3 || atexit(Report) != 0) return 2;
  char error[512];
  api = polydev_load(NULL, error, sizeof error);
  if (api == NULL) {
    (void)fprintf(stderr, "%s\n", error);
    return 1;
  }
  Check(api->device_find(argv[1], &device));
  const polydev_stream_desc desc = {.size = sizeof desc, .device = device};
  Check(api->stream_create(&desc, &stream));
  for (size_t i = 0; i < sizeof kCases / sizeof *kCases; ++i) {
    if (strcmp(argv[2], kCases[i].name) != 0) continue;
    kCases[i].run();
    return 0;
  }
  return 2;
}
