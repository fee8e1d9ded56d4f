// `sim` with one realistic fault. The file's name picks it: copy this to libpolydev_<fault>.so.
// FAULTY_SIM is the path of the real plugin.
#include <dlfcn.h>
#include <polydev/tables/fill.h>
#include <polydev/tables/host_function.h>
#include <polydev/tables/peer.h>
#include <polydev/tables/stream.h>
#include <polydev/tables/timing.h>
#include <unistd.h>

#include <polydev/tables/graph.h>
#include <polydev/tables/random.h>
#include <polydev/tables/virtual_memory.h>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

namespace {

struct Hooks {
  polydev_plugin plugin;
  polydev_stream_table stream;
  polydev_timing_table timing;
  polydev_host_function_table host_function;
  polydev_fill_table fill;
  polydev_peer_table peer;
  polydev_random_table random;
  polydev_graph_table graph;
  polydev_virtual_memory_table pages;
};
Hooks real;
Hooks ours;
char name[32];

using Status = polydev_status;
using Device = polydev_plugin_device*;
using Stream = polydev_plugin_stream*;
using Event = polydev_plugin_event*;

// Replaces the `copy` hook by one that first lets kChange alter its arguments.
template <auto kChange>
void ChangeCopies() {
  ours.plugin.copy = [](Device device, Stream stream, uint64_t to, uint64_t from, uint64_t size,
                        uint32_t flags) -> Status {
    kChange(device, stream, to, from, size, flags);
    return size == 0 ? POLYDEV_OK : real.plugin.copy(device, stream, to, from, size, flags);
  };
}
#define COPIES(change)                                                              \
  ChangeCopies<[]([[maybe_unused]] Device& device, [[maybe_unused]] Stream& stream, \
                  [[maybe_unused]] uint64_t& to, [[maybe_unused]] uint64_t& from,   \
                  [[maybe_unused]] uint64_t& size, [[maybe_unused]] uint32_t& flags) { change; }>

template <class... Args>
Status DoNothing(Args... /*ignored*/) {
  return POLYDEV_OK;
}

template <class Subject>
Status SayDone(Device /*device*/, Subject /*subject*/, polydev_status* outcome) {
  *outcome = POLYDEV_OK;
  return POLYDEV_OK;
}

Stream SharedStream(Device device) {
  static Stream shared = nullptr;
  const polydev_plugin_stream_desc desc = {.size = sizeof desc};
  if (shared == nullptr) real.stream.stream_create(device, &desc, &shared);
  return shared;
}

Stream SlowStream(Device device) {
  real.host_function.call(
      device, SharedStream(device), [](void*) -> Status { return usleep(50'000); }, nullptr, 0);
  return SharedStream(device);
}

Status Block(Device device, Event event, polydev_status* outcome) {
  do {
    real.stream.event_wait(device, event, 1'000'000, outcome);
  } while (*outcome == POLYDEV_NOT_READY);
  return POLYDEV_OK;
}

thread_local Device current_device = nullptr;

void AddMemoryFaults(std::map<std::string, void (*)()>& faults) {
  faults["drops_tail"] = COPIES(size -= size % 4);
  faults["overruns"] = COPIES(size += size % 2);
  faults["truncates_size"] = COPIES(size = static_cast<uint32_t>(size));
  faults["rounds_address"] = COPIES(if (flags == POLYDEV_COPY_FROM_HOST) to -= to % 4);
  faults["returns_early"] =
      COPIES(if (stream == nullptr && flags == POLYDEV_COPY_TO_HOST) stream = SlowStream(device));
  faults["device_copy_returns_early"] =
      COPIES(if (stream == nullptr && flags == 0) stream = SlowStream(device));
  faults["skips_the_queue"] = COPIES(if (size <= 64) stream = nullptr);
  faults["crashes"] = COPIES(if (size == 4097)(void) raise(SIGSEGV));
  faults["exits"] = COPIES(if (size == 17) {
    std::puts("fatal <error> & \"more\" \xff");
    std::exit(0);
  });
  faults["per_thread_state"] = [] {
    ours.plugin.device_open = [](polydev_plugin_context* context, uint32_t ordinal,
                                 Device* device) {
      const Status status = real.plugin.device_open(context, ordinal, device);
      current_device = *device;
      return status;
    };
    ours.plugin.mem_alloc = [](Device device, uint64_t size, polydev_address* address) -> Status {
      return current_device != nullptr ? real.plugin.mem_alloc(device, size, address)
                                       : POLYDEV_FAILED;
    };
  };
  // Each device has the same addresses, as real ones may, but every copy reaches the first's.
  faults["wrong_device"] = [] {
    static char memory[1 << 20];
    static std::map<Device, uint64_t> used;
    ours.plugin.mem_alloc = [](Device device, uint64_t size, polydev_address* address) -> Status {
      *address = reinterpret_cast<uint64_t>(memory) + (used[device] += size) - size;
      return POLYDEV_OK;
    };
    ours.plugin.mem_free = DoNothing;
    ours.fill.fill = [](Device, Stream, polydev_address at, uint64_t size, const void* pattern,
                        uint32_t, uint32_t) -> Status {
      std::memset(reinterpret_cast<void*>(at), *static_cast<const char*>(pattern), size);
      return POLYDEV_OK;
    };
    ours.plugin.copy = [](Device, Stream, uint64_t to, uint64_t from, uint64_t size,
                          uint32_t) -> Status {
      std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), size);
      return POLYDEV_OK;
    };
  };
  faults["shared_bounce_buffer"] = [] {
    ours.plugin.copy = [](Device device, Stream stream, uint64_t to, uint64_t from, uint64_t size,
                          uint32_t flags) {
      static char bounce[1 << 20];
      if (flags == POLYDEV_COPY_FROM_HOST && stream == nullptr && size <= sizeof bounce) {
        from = reinterpret_cast<uint64_t>(std::memcpy(bounce, reinterpret_cast<void*>(from), size));
        usleep(1);
      }
      return real.plugin.copy(device, stream, to, from, size, flags);
    };
  };
  // An arena that rounds sizes down where it should round up.
  faults["overlaps"] = [] {
    ours.plugin.mem_alloc = [](Device device, uint64_t size, polydev_address* address) -> Status {
      static polydev_address next = 0;
      if (next == 0) real.plugin.mem_alloc(device, 64 << 20, &next);
      *address = next;
      next += size / 256 * 256;
      return POLYDEV_OK;
    };
    ours.plugin.mem_free = DoNothing;
  };
  faults["misaligns"] = [] {
    ours.plugin.mem_alloc = [](Device device, uint64_t size, polydev_address* address) {
      const Status status = real.plugin.mem_alloc(device, size + 16, address);
      *address += 16;
      return status;
    };
  };
  faults["succeeds_when_full"] = [] {
    ours.plugin.mem_alloc = [](Device device, uint64_t size, polydev_address* address) -> Status {
      real.plugin.mem_alloc(device, size, address);
      return POLYDEV_OK;
    };
  };
  faults["memory_in_mebibytes"] = [] {
    ours.plugin.device_describe = [](polydev_plugin_context* context, uint32_t ordinal,
                                     polydev_device_info* info) {
      const Status status = real.plugin.device_describe(context, ordinal, info);
      info->total_memory >>= 20;
      return status;
    };
  };
  faults["peer_skips_the_queue"] = [] {
    ours.peer.copy = [](Device device, Stream, Device peer, polydev_address to,
                        polydev_address from, uint64_t size, uint32_t flags) {
      return real.peer.copy(device, nullptr, peer, to, from, size, flags);
    };
  };
  faults["leaks_memory"] = [] { ours.plugin.mem_free = DoNothing; };
  faults["fills_first_byte"] = [] {
    ours.fill.fill = [](Device device, Stream stream, polydev_address at, uint64_t size,
                        const void* pattern, uint32_t, uint32_t flags) {
      return real.fill.fill(device, stream, at, size, pattern, 1, flags);
    };
  };
  faults["peer_does_nothing"] = [] { ours.peer.copy = DoNothing; };
}

void AddStreamFaults(std::map<std::string, void (*)()>& faults) {
  faults["event_early"] = [] { ours.stream.event_query = SayDone; };
  faults["timeout_is_success"] = [] {
    ours.stream.event_wait = [](Device device, Event event, uint64_t timeout,
                                polydev_status* outcome) {
      real.stream.event_wait(device, event, timeout, outcome);
      return SayDone(device, event, outcome);
    };
  };
  faults["always_idle"] = [] { ours.stream.stream_query = SayDone; };
  faults["query_blocks"] = [] {
    ours.stream.stream_query = [](Device device, Stream stream, polydev_status* outcome) {
      Event event = nullptr;
      real.stream.event_record(device, stream, 0, &event);
      return Block(device, event, outcome);
    };
  };
  faults["wait_does_nothing"] = [] { ours.stream.stream_wait_event = DoNothing; };
  faults["order_does_nothing"] = [] { ours.stream.stream_wait_order = DoNothing; };
  faults["order_takes_error"] = [] {
    ours.stream.stream_wait_order = real.stream.stream_wait_event;
  };
  faults["wait_blocks_caller"] = [] {
    ours.stream.stream_wait_event = [](Device device, Stream, Event event) {
      polydev_status outcome = POLYDEV_OK;
      return Block(device, event, &outcome);
    };
  };
  faults["ignores_timeout"] = [] {
    ours.stream.event_wait = [](Device device, Event event, uint64_t, polydev_status* outcome) {
      return Block(device, event, outcome);
    };
  };
  faults["one_queue"] = [] {
    ours.stream.stream_create = [](Device device, const polydev_plugin_stream_desc*,
                                   Stream* stream) -> Status {
      *stream = SharedStream(device);
      return POLYDEV_OK;
    };
  };
  faults["hangs"] = [] {
    ours.stream.stream_destroy = [](Device, Stream) -> Status {
      for (;;) pause();
    };
  };
  faults["calls_at_once"] = [] {
    ours.host_function.call = [](Device device, Stream stream, polydev_host_function function,
                                 void* data, uint32_t flags) {
      static std::atomic<int> calls = 0;  // When it believes the stream to be idle.
      return ++calls % 2 == 0 ? function(data)
                              : real.host_function.call(device, stream, function, data, flags);
    };
  };
  faults["never_resumes"] = [] { ours.stream.stream_resume = DoNothing; };
  faults["microseconds"] = [] {
    ours.timing.elapsed = [](Device device, Event start, Event end, int64_t* time) {
      const Status status = real.timing.elapsed(device, start, end, time);
      *time /= 1000;
      return status;
    };
  };
  faults["leaks_events"] = [] { ours.stream.event_destroy = DoNothing; };
  faults["leaks_streams"] = [] { ours.stream.stream_destroy = DoNothing; };
}

void AddPageFaults(std::map<std::string, void (*)()>& faults) {
  faults["odd_pages"] = [] {
    ours.pages.page_size = [](Device, uint64_t* size) -> Status {
      *size = 3 << 20;
      return POLYDEV_OK;
    };
  };
  faults["unmap_does_nothing"] = [] { ours.pages.unmap = DoNothing; };
  faults["pages_not_shared"] = [] {
    ours.pages.set_access = [](Device device, polydev_address address, uint64_t size, Device) {
      return real.pages.set_access(device, address, size, device);
    };
  };
  faults["leaks_pages"] = [] { ours.pages.page_release = DoNothing; };
}

template <auto kChange>
void ChangeDraws() {
  ours.random.draw = [](Device device, Stream stream, polydev_address address, uint64_t count,
                        const polydev_draw* given, uint32_t flags) {
    polydev_draw draw = *given;
    kChange(draw);
    return real.random.draw(device, stream, address, count, &draw, flags);
  };
}

void AddGraphFaults(std::map<std::string, void (*)()>& faults) {
  faults["short_seed"] =
      ChangeDraws<[](polydev_draw& draw) { draw.seed = static_cast<uint32_t>(draw.seed); }>;
  faults["ignores_origin"] = ChangeDraws<[](polydev_draw& draw) { draw.origin = 0; }>;
  faults["replay_does_nothing"] = [] { ours.graph.launch = DoNothing; };
  faults["replay_skips_the_queue"] = [] {
    ours.graph.launch = [](Device device, Stream, polydev_plugin_graph* graph, uint32_t flags) {
      return real.graph.launch(device, SharedStream(device), graph, flags);
    };
  };
}

template <class Table>
void Take(polydev_plugin_context* context, const char* table_name, Table& theirs, Table& copy) {
  if (const void* table = real.plugin.get_table(context, 0, table_name))
    theirs = copy = *static_cast<const Table*>(table);
}

void ApplyFault() {
  std::map<std::string, void (*)()> faults = {{"faultless", [] {}}, {"crashes_in_init", [] {}}};
  AddMemoryFaults(faults);
  AddStreamFaults(faults);
  AddPageFaults(faults);
  AddGraphFaults(faults);
  faults.at(name)();
}

Status Init(const polydev_host* host, polydev_plugin_context** context, uint32_t* count) {
  if (std::strcmp(name, "crashes_in_init") == 0) std::abort();
  const Status status = real.plugin.init(host, context, count);
  Take(*context, POLYDEV_TABLE_STREAM, real.stream, ours.stream);
  Take(*context, POLYDEV_TABLE_TIMING, real.timing, ours.timing);
  Take(*context, POLYDEV_TABLE_HOST_FUNCTION, real.host_function, ours.host_function);
  Take(*context, POLYDEV_TABLE_FILL, real.fill, ours.fill);
  Take(*context, POLYDEV_TABLE_PEER, real.peer, ours.peer);
  Take(*context, POLYDEV_TABLE_RANDOM, real.random, ours.random);
  Take(*context, POLYDEV_TABLE_GRAPH, real.graph, ours.graph);
  Take(*context, POLYDEV_TABLE_VIRTUAL_MEMORY, real.pages, ours.pages);
  ApplyFault();  // Again, now that the tables are known.
  return status;
}

const void* GetTable(polydev_plugin_context* context, uint32_t ordinal, const char* table_name) {
  const void* table = real.plugin.get_table(context, ordinal, table_name);
  const std::map<std::string, const void*> replaced = {
      {POLYDEV_TABLE_STREAM, &ours.stream},
      {POLYDEV_TABLE_TIMING, &ours.timing},
      {POLYDEV_TABLE_HOST_FUNCTION, &ours.host_function},
      {POLYDEV_TABLE_FILL, &ours.fill},
      {POLYDEV_TABLE_VIRTUAL_MEMORY, &ours.pages},
      {POLYDEV_TABLE_RANDOM, &ours.random},
      {POLYDEV_TABLE_GRAPH, &ours.graph},
      {POLYDEV_TABLE_PEER, &ours.peer}};
  return table != nullptr && replaced.contains(table_name) ? replaced.at(table_name) : table;
}

}  // namespace

const polydev_plugin* polydev_plugin_v1() {
  Dl_info self{};
  dladdr(name, &self);
  const std::string_view file = std::strrchr(self.dli_fname, '/') + sizeof "libpolydev_";
  file.copy(name, file.find('.'));
  void* sim = dlopen(std::getenv("FAULTY_SIM"), RTLD_NOW | RTLD_LOCAL);
  real.plugin = ours.plugin =
      *reinterpret_cast<decltype(&polydev_plugin_v1)>(dlsym(sim, "polydev_plugin_v1"))();
  ours.plugin.name = name;
  ours.plugin.init = Init;
  ours.plugin.get_table = GetTable;
  ApplyFault();
  return &ours.plugin;
}
