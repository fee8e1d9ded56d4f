// What the Python package adds to a call, and to the interpreter's start. `./dev bench` names the
// interpreter, and puts the package on its path.

#include <algorithm>
#include <polydev/polydev.hpp>
#include "tools/bench/child.h"
#include "tools/bench/figures.h"

namespace polydev::bench {
namespace {

struct Objects {
  Stream stream = Stream::Default(Device("cpu"));
  Event event = Event::Create();
  Buffer a = stream.Allocate(64);
  Buffer b = stream.Allocate(64);
};

// As calls.py does it.
template <class Call>
void AddCall(const std::string& name, const std::string& statement, Call call) {
  const auto in_c = [call](benchmark::State& state) {
    const Objects objects;
    std::array<double, 101> times{};
    while (state.KeepRunning()) {
      for (double& time : times) {
        objects.stream.Synchronize();
        const auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < 1000; ++i) call(objects);
        time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
                   .count();
      }
    }
    std::ranges::sort(times);
    state.counters["figure"] = times[times.size() / 2];
  };
  const auto in_python = [statement](benchmark::State& state) {
    while (state.KeepRunning())
      state.counters["figure"] =
          std::stod(OutputOf(R"("$POLYDEV_PYTHON" "$BENCH/calls.py" ')" + statement + "'"));
  };
  AddFigure({.name = "python_" + name,
             .comparison = Comparison::kCounterExtra,
             .target = 1000,
             .ours = in_python,
             .baseline = in_c,
             .unit = "ns",
             .iterations = 1});
}

Body Starting(const std::string& code) {
  return [code](benchmark::State& state) {
    while (state.KeepRunning()) {
      const auto start = std::chrono::steady_clock::now();
      OutputOf("\"$POLYDEV_PYTHON\" -c '" + code + "'");
      state.counters["figure"] =
          std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
              .count();
    }
  };
}

}  // namespace

void AddPythonFigures() {
  AddFigure({.name = "python_import",
             .comparison = Comparison::kCounterExtra,
             .target = 50,
             .ours = Starting("import polydev"),
             .baseline = Starting("pass"),
             .unit = "ms",
             .iterations = 1});
  AddCall("event_query", "event.query()", [](const Objects& with) { with.event.Query(); });
  AddCall("event_record", "event.record(stream)",
          [](const Objects& with) { with.stream.Record(with.event); });
  AddCall("fill", "a.fill_(1.0)", [](const Objects& with) { with.stream.Fill(with.a, 64, 1.0F); });
  AddCall("copy", "a.copy_(b)", [](const Objects& with) { with.stream.Copy(with.a, with.b, 64); });
  AddCall("empty", "polydev.empty([16])", [](const Objects& with) { with.stream.Allocate(64); });
}

}  // namespace polydev::bench
