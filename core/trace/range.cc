#include "core/trace/range.h"

#include "core/base/error.h"
#include "core/base/settings.h"
#include "core/base/thread_state.h"
#include "core/trace/trace_file.h"

namespace polydev::core {
namespace {

constexpr size_t kLongestName = 1024;
constexpr uint32_t kDeepest = 4096;

}  // namespace

void BeginRange(std::string_view name) {
  ThreadState& thread = ThisThread();
  if (thread.range_depth == kDeepest) {
    Fail(POLYDEV_INVALID_STATE, "this thread has ", kDeepest,
         " ranges open; is a polydev_range_end missing?");
  }
  GetSettings();
  if (Observing()) {
    name = name.substr(0, kLongestName);
    if (Tracing()) TraceFile::Get().Begin(name);
    thread.range_names.emplace_back(name);
  }
  ++thread.range_depth;
}

void EndRange() {
  ThreadState& thread = ThisThread();
  if (thread.range_depth == 0) Fail(POLYDEV_INVALID_STATE, "this thread has no range open");
  --thread.range_depth;
  if (Observing()) thread.range_names.pop_back();
  if (Tracing()) TraceFile::Get().End();
}

}  // namespace polydev::core
