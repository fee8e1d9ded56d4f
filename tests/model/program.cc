#include "tests/model/program.h"

namespace polydev::test::model {
namespace {

std::string Names(char letter, const std::vector<int>& numbers) {
  std::string names;
  for (const int number : numbers)
    names.append(names.empty() ? "" : ",").append(1, letter).append(std::to_string(number));
  return names;
}

const char* Suffix(Mode mode) {
  switch (mode) {
    case Mode::kPlain: return "";
    case Mode::kOnStream: return " on the caller's stream";
    case Mode::kBlocking: return " blocking";
    case Mode::kBrief: return " with a brief timeout";
    case Mode::kQuery: return " as a query";
    case Mode::kSharedPool: return " in the shared pool";
    case Mode::kFillPastTheEnd: return ": a fill past the end";
    case Mode::kHostWithBadFlags: return ": a host function with unknown flags";
    case Mode::kLastRankWithBadType: return ": an all-reduce whose last rank has no valid type";
  }
  return "";
}

std::string Call(const Step& step, const Platform& platform) {
  const std::string streams = Names('s', step.streams);
  const std::string buffers = Names('b', step.buffers);
  const std::string events = Names('e', step.events);
  const std::string graph = Names('g', {step.graph});
  const std::string id = std::to_string(step.id);
  switch (step.kind) {
    case Kind::kFill: return streams + ".fill(" + buffers + ", " + id + ")";
    case Kind::kCopy:
      return streams + ".copy(" + Names('b', {step.buffers[0]}) + " <- " +
             Names('b', {step.buffers[1]}) + ")";
    case Kind::kDraw: return streams + ".draw(" + buffers + ")";
    case Kind::kHost: return streams + ".host_function(" + id + ")";
    case Kind::kFailingHost: return streams + ".failing_host_function(" + id + ")";
    case Kind::kGate: return streams + ".gate(" + id + ")";
    case Kind::kOpenGates: return "open_gates()";
    case Kind::kRecord: return events + " = " + streams + ".record()";
    case Kind::kWait: return streams + ".wait(" + events + ")";
    case Kind::kRelease: return "release(" + buffers + ")";
    case Kind::kAllocate: return buffers + " = " + streams + ".allocate()";
    case Kind::kAllReduce:
      return (events.empty() ? "" : events + " = ") +
             (step.group == kHastyGroup ? "hasty_group" : "group") + ".all_reduce(" + buffers +
             " behind " + streams + ")" + (step.rank_by_rank ? " rank by rank" : "");
    case Kind::kBegin: return graph + ".begin(" + streams + ")";
    case Kind::kEnd: return "end_capture()";
    case Kind::kReplay: return graph + ".replay(" + streams + ")";
    case Kind::kBadCall: return "bad_call(" + streams + "; " + buffers + ")";
    case Kind::kAwaitStream: return streams + ".synchronize()";
    case Kind::kAwaitEvent: return events + ".synchronize()";
    case Kind::kSynchronizeDevice:
      return platform.places[platform.DeviceOf(step.streams[0])] + ".synchronize()";
    case Kind::kRead: return "read(" + buffers + ")";
  }
  return "";
}

}  // namespace

std::vector<Step> Epilogue(const Platform& platform) {
  std::vector<Step> steps = {{.kind = Kind::kOpenGates}, {.kind = Kind::kEnd}};
  for (int stream = 0; stream < kStreams; ++stream)
    steps.push_back({.kind = Kind::kAwaitStream, .streams = {stream}});
  for (int event = 0; event < kEvents; ++event)
    steps.push_back({.kind = Kind::kAwaitEvent, .events = {event}});
  for (int device = 0; device < platform.devices(); ++device)
    steps.push_back({.kind = Kind::kSynchronizeDevice, .streams = {device}});
  for (int buffer = 0; buffer < kBuffers; ++buffer)
    steps.push_back({.kind = Kind::kRead, .buffers = {buffer}});
  return steps;
}

std::string Describe(const Step& step, const Platform& platform) {
  return Call(step, platform) + Suffix(step.mode);
}

std::string Legend(const Program& program, const Platform& platform) {
  std::string legend;
  for (int device = 0; device < platform.devices(); ++device) {
    const auto on_device = [&](char letter, int count) {
      std::vector<int> numbers;
      for (int number = device; number < count; number += platform.devices())
        numbers.push_back(number);
      return Names(letter, numbers);
    };
    legend += platform.places[device] + " has the streams " + on_device('s', kStreams) +
              " and the buffers " + on_device('b', kBuffers) + ".\n";
  }
  legend += "Buffer bN starts with the value N + 1.\n";
  if (!platform.hidden_tables.empty())
    legend += "POLYDEV_SIM_HIDE=" + platform.hidden_tables + "\n";
  if (!program.faults.empty()) legend += "POLYDEV_SIM_FAULTS=" + program.faults + "\n";
  if (!program.delay.empty()) legend += "POLYDEV_SIM_DELAY=" + program.delay + "\n";
  return legend;
}

}  // namespace polydev::test::model
