// What the public API adds to a call of the plugin's hook.
#include <dlfcn.h>
#include <polydev/tables/stream.h>

#include <polydev/polydev.hpp>

#include "tools/bench/figures.h"

namespace polydev::bench {
namespace {

constexpr uint64_t kBytes = 64;
constexpr double kMostExtraNanoseconds = 15;

// The table of the same file that the core has loaded.
const polydev_plugin& NullPlugin() {
  void* library = dlopen(Device("null").properties().plugin_path, RTLD_NOW);
  return *reinterpret_cast<decltype(&polydev_plugin_v1)>(dlsym(library, "polydev_plugin_v1"))();
}

// Both sides check each status, as a caller would.
template <class Call>
void Repeat(benchmark::State& state, polydev_status expected, const Call& call) {
  while (state.KeepRunningBatch(100)) {
    for (int i = 0; i < 100; ++i) {
      if (call() != expected) throw Error(POLYDEV_FAILED, Api().last_error());
    }
  }
}

void QueryEvent(benchmark::State& state) {
  const polydev_api& api = Api();
  const Event event = Stream::Default(Device("null")).Record();
  Repeat(state, POLYDEV_NOT_READY, [&] { return api.event_query(event.get()); });
}

void QueryEventDirectly(benchmark::State& state) {
  const auto& table = *static_cast<const polydev_stream_table*>(
      NullPlugin().get_table(nullptr, 0, POLYDEV_TABLE_STREAM));
  Repeat(state, POLYDEV_NOT_READY, [&] {
    polydev_status outcome = POLYDEV_OK;
    const polydev_status status = table.event_query(nullptr, nullptr, &outcome);
    return status != POLYDEV_OK ? status : outcome;
  });
}

// Between two buffers, so that both bounds are checked and both uses recorded.
void QueueCopy(benchmark::State& state, bool on_current_stream) {
  const polydev_api& api = Api();
  const Device device("null");
  const Stream stream = Stream::Create(device);
  const StreamGuard guard(stream);
  const Buffer destination = Buffer::Allocate(device, kBytes);
  const Buffer source = Buffer::Allocate(device, kBytes);
  polydev_stream* named = on_current_stream ? nullptr : stream.get();
  const polydev_pointer to = destination.At(0);
  const polydev_pointer from = source.At(0);
  Repeat(state, POLYDEV_OK, [&] { return api.copy(named, to, from, kBytes, 0); });
}

void QueueCopyDirectly(benchmark::State& state) {
  const polydev_plugin& plugin = NullPlugin();
  Repeat(state, POLYDEV_OK,
         [&] { return plugin.copy(nullptr, nullptr, kBytes, 2 * kBytes, kBytes, 0); });
}

}  // namespace

void AddDispatchFigures() {
  const auto add = [](const char* name, Body ours, Body baseline) {
    AddFigure({.name = name,
               .comparison = Comparison::kExtraNanoseconds,
               .target = kMostExtraNanoseconds,
               .ours = std::move(ours),
               .baseline = std::move(baseline)});
  };
  const auto on_named_stream = [](benchmark::State& state) { QueueCopy(state, false); };
  add("event_query", QueryEvent, QueryEventDirectly);
  add("queue_copy", on_named_stream, QueueCopyDirectly);
  add(
      "queue_copy_current_stream", [](benchmark::State& state) { QueueCopy(state, true); },
      QueueCopyDirectly);
}

}  // namespace polydev::bench
