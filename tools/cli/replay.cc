#include <cstdio>
#include <string>
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/table.h"
#include "tools/replay/player.h"

namespace polydev::cli {
namespace {

std::string Decimal(double value, int places) {
  char text[64];
  (void)std::snprintf(text, sizeof text, "%.*f", places, value);
  return text;
}

}  // namespace

int ReplayTrace(const std::string& path, const std::optional<std::string>& place, uint64_t lag,
                bool json) {
  const Device device = place ? Device(*place) : Device::Current();
  const replay::Trace trace = replay::ReadTrace(path);
  const replay::Result result = replay::Replay(trace, device, lag);
  if (json) {
    Json::Object({{"place", device.name()},
                  {"events", uint64_t{trace.steps.size()}},
                  {"peak_live", trace.peak_live},
                  {"peak_reserved", result.peak_reserved},
                  {"ns_per_event", result.ns_per_event},
                  {"page_ops_last_half", result.page_ops_last_half}})
        .Print();
    return kSuccess;
  }
  const double ratio =
      static_cast<double>(result.peak_reserved) / static_cast<double>(trace.peak_live);
  Table table;
  table.Add({"place", device.name()});
  table.Add({"events", std::to_string(trace.steps.size())});
  table.Add({"peak_live", std::to_string(trace.peak_live)});
  table.Add({"peak_reserved",
             std::to_string(result.peak_reserved) +
                 (trace.peak_live != 0 ? " (" + Decimal(ratio, 3) + " times peak_live)" : "")});
  table.Add({"ns_per_event", Decimal(result.ns_per_event, 1)});
  table.Add({"page_ops_last_half",
             Decimal(result.page_ops_last_half, 1) + " (for each 1,000 allocations)"});
  table.Print();
  return kSuccess;
}

}  // namespace polydev::cli
