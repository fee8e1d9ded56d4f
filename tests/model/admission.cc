// Which steps a correct program may take next.
#include "tests/model/model.h"

namespace polydev::test::model {

bool Model::IsCaptured(int stream) const {
  return std::ranges::count(capture_.streams, stream) != 0;
}

bool Model::CanUse(int buffer, int stream) const {
  if (buffers_[buffer] == kNone) return false;
  // A driver's capture refuses copies that the host must stage.
  if (IsCaptured(stream)) return platform_.DeviceOf(buffer) == platform_.DeviceOf(stream);
  return capture_.streams.empty() || history_.cell(buffers_[buffer]).capture != capture_.capture;
}

bool Model::CanQueue(const Step& step) const {
  const int stream = step.streams[0];
  if (!std::ranges::all_of(step.buffers, [&](int buffer) { return CanUse(buffer, stream); }))
    return false;
  if (!IsCaptured(stream)) return true;
  switch (step.kind) {
    case Kind::kFill:
    case Kind::kCopy: return true;
    case Kind::kDraw: return platform_.captures_draws;
    case Kind::kHost:
    case Kind::kFailingHost: return platform_.captures_host_functions;
    default: return false;
  }
}

bool Model::CanReduce(const Step& step) const {
  size_t captured = 0;
  for (size_t i = 0; i < step.streams.size(); ++i) {
    if (!CanUse(step.buffers[i], step.streams[i])) return false;
    captured += IsCaptured(step.streams[i]) ? 1 : 0;
  }
  const bool capturing = !capture_.streams.empty();
  const bool all_call = static_cast<int>(step.streams.size()) == platform_.ranks();
  if (step.kind == Kind::kBadCall) return captured == 0;
  // One rank's call could be refused after another's had been taken.
  if (capturing && step.rank_by_rank) return false;
  // Where a refusal is possible, a blocking call's error would not tell whether it was queued.
  if (step.mode == Mode::kBlocking && (capturing || faulty_hooks_ || !closed_gates_.empty()))
    return false;
  if (captured != 0) {
    return captured == step.streams.size() && all_call && platform_.captures_collectives &&
           step.group == kPatientGroup;
  }
  if (step.group == kPatientGroup) return all_call;
  // Until the timeout has struck, a later collective would pair with the one that is waiting.
  const int timeout = groups_[kHastyGroup].timeout;
  return timeout == kNone ? !all_call : failures_.WasSeen({timeout});
}

bool Model::CanBegin(const Step& step) const {
  if (!capture_.streams.empty()) return false;
  // Beginning a capture queues no work, and may have to wait for the stream's earlier work.
  return closed_gates_.empty() || std::ranges::all_of(step.streams, [&](int stream) {
           return ended_.Includes(streams_[stream].own);
         });
}

bool Model::CanAwait(const Step& step) const {
  // Memory, pools and a driver's one thread for host functions can put any work behind a gate.
  if (step.mode == Mode::kPlain && !closed_gates_.empty()) return false;
  if (step.kind == Kind::kAwaitEvent) return events_[step.events[0]].has_value();
  const int stream = step.streams[0];
  // A brief wait's own timeout would look like a group's, but only the latter clears the error.
  return !IsCaptured(stream) &&
         (step.mode != Mode::kBrief || !failures_.MayFail(streams_[stream].causes));
}

bool Model::IsValid(const Step& step) const {
  const auto is_captured = [&](int stream) { return IsCaptured(stream); };
  const auto device_of = [&](int stream) { return platform_.DeviceOf(stream); };
  switch (step.kind) {
    case Kind::kFill:
    case Kind::kCopy:
    case Kind::kDraw:
    case Kind::kHost:
    case Kind::kFailingHost:
    case Kind::kGate:
    case Kind::kRecord: return CanQueue(step);
    case Kind::kWait: return CanQueue(step) && events_[step.events[0]].has_value();
    case Kind::kOpenGates: return !closed_gates_.empty();
    case Kind::kRelease: return buffers_[step.buffers[0]] != kNone;
    case Kind::kAllocate: return buffers_[step.buffers[0]] == kNone;
    case Kind::kAllReduce:
    case Kind::kBadCall: return CanReduce(step);
    case Kind::kBegin: return CanBegin(step);
    case Kind::kEnd: return !capture_.streams.empty();
    case Kind::kReplay:
      return std::ranges::equal(step.streams, graphs_[step.graph].streams, {}, device_of,
                                device_of) &&
             !step.streams.empty() && std::ranges::none_of(step.streams, is_captured);
    case Kind::kAwaitStream:
    case Kind::kAwaitEvent: return CanAwait(step);
    case Kind::kSynchronizeDevice: return closed_gates_.empty() && capture_.streams.empty();
    case Kind::kRead: return closed_gates_.empty() && CanUse(step.buffers[0], kNone);
  }
  return false;
}

// Checks the cells of `work` that its stream number `index` accesses, when `stream` runs that part.
std::optional<Model::Race> Model::FindRace(const Work& work, size_t index, int stream,
                                           const IdSet& also_earlier) const {
  IdSet earlier = also_earlier;
  earlier.Add(ended_);
  if (stream != kNone) earlier.Add(streams_[stream].earlier);
  for (size_t i = 0; i < work.cells.size(); ++i) {
    if (work.step.kind == Kind::kAllReduce && i != index) continue;
    const bool writes = work.step.kind != Kind::kRead && i == index;
    if (const int node = history_.FindRace(work.cells[i], writes, earlier); node != kNone)
      return Race{stream, history_.node(node).stream};
  }
  return std::nullopt;
}

std::optional<Model::Race> Model::FindRace(const Step& step) const {
  if (step.kind == Kind::kRead) return FindRace(Bind(step), 0, kNone, {});
  if (step.kind == Kind::kReplay) {
    const Graph& graph = graphs_[step.graph];
    for (const Work& work : graph.body) {
      for (size_t i = 0; i < work.step.streams.size(); ++i) {
        const int stream = step.streams[work.step.streams[i]];
        const auto pool = pool_nodes_.find(PoolOf(graph, stream));
        if (auto race =
                FindRace(work, i, stream, pool != pool_nodes_.end() ? pool->second : IdSet()))
          return race;
      }
    }
    return std::nullopt;
  }
  if (step.kind == Kind::kAllocate || step.kind == Kind::kBadCall) return std::nullopt;
  for (size_t i = 0; i < step.streams.size(); ++i) {
    const int stream = step.streams[i];
    if (IsCaptured(stream)) continue;
    const IdSet same_rank = step.kind == Kind::kAllReduce
                                ? groups_[step.group].nodes[platform_.DeviceOf(stream)]
                                : IdSet();
    if (auto race = FindRace(Bind(step), i, stream, same_rank)) return race;
  }
  return std::nullopt;
}

}  // namespace polydev::test::model
