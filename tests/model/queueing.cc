// What each call that the product has accepted adds to the model: nodes, their order, and the
// causes of failure that reach them.
#include "tests/model/model.h"

namespace polydev::test::model {

Model::Work Model::Bind(const Step& step) const {
  Work work = {step};
  for (const int buffer : step.buffers) work.cells.push_back(buffers_[buffer]);
  return work;
}

// Each device has one shared pool, and a private pool for each capture.
int Model::PoolOf(const Graph& graph, int stream) const {
  return (graph.shares_pool ? 0 : graph.capture + 1) * platform_.devices() +
         platform_.DeviceOf(stream);
}

int Model::Append(Position& position, Node node, int device) {
  node.skipped_by = position.causes;
  node.held_by_driver = platform_.driver_holds_work && device < platform_.ranks() &&
                        !failures_.WasSeen(position.causes);
  if (faulty_hooks_) node.broken_by.Add(failures_.Add(Fails::kMaybe));
  position.causes.Add(node.broken_by);
  const int id = history_.Add(node);
  position.own.Add(id);
  position.earlier.Add(id);
  return id;
}

void Model::Queue(const Work& work, int stream, int capture) {
  const Step& step = work.step;
  Position& position = streams_[stream];
  Node node = {.value = step.id, .stream = stream, .capture = capture};
  if (!work.cells.empty()) node.written = work.cells[0];
  switch (step.kind) {
    case Kind::kFill: node.effect = Node::Effect::kSet; break;
    case Kind::kDraw: node.effect = Node::Effect::kScramble; break;
    case Kind::kCopy:
      node.effect = Node::Effect::kCopy;
      node.reads = {work.cells[1]};
      break;
    case Kind::kHost:
    case Kind::kFailingHost:
    case Kind::kGate: node.effect = Node::Effect::kCall; break;
    case Kind::kWait: {
      const Position awaited = events_[step.events[0]].value_or(Position());
      position.earlier.Add(awaited.earlier);
      position.causes.Add(awaited.causes);
      break;
    }
    default: break;
  }
  const int id = Append(position, node, platform_.DeviceOf(stream));
  if (step.kind == Kind::kFailingHost) position.causes.Add(failures_.Add(Fails::kYes));
  if (step.kind == Kind::kGate) closed_gates_.push_back(id);
  if (step.kind == Kind::kRecord) events_[step.events[0]] = position;
}

// `streams` has one for each of the work's cells, or kNone where that rank's call was refused.
// Returns the ranks' tasks.
std::vector<Model::Position> Model::Reduce(const Work& work, const std::vector<int>& streams,
                                           int capture) {
  Group& group = groups_[work.step.group];
  IdSet inputs;  // The causes that come before any rank's part.
  int callers = 0;
  for (const int stream : streams) {
    if (stream == kNone) continue;
    ++callers;
    const IdSet& causes = streams_[stream].causes;
    inputs.Add(causes);
    // A driver that already holds the collective runs it, and then the other rank cannot tell.
    group.broken |= failures_.Of(causes) == Fails::kYes &&
                    (!platform_.driver_holds_work || failures_.WasSeen(causes));
  }
  group.broken |= callers < platform_.ranks();
  group.threats.Add(inputs);

  const int sum = history_.Add(Cell());
  history_.Add(Node{.effect = Node::Effect::kSum, .written = sum, .reads = work.cells});
  const bool on_stream = work.step.mode == Mode::kOnStream || capture != kNone;
  std::vector<Position> tasks(streams.size());
  for (size_t i = 0; i < streams.size(); ++i) {
    if (streams[i] == kNone) continue;
    const int rank = platform_.DeviceOf(streams[i]);
    // An absent rank's first call may still pair with what the other rank left when it timed out.
    const bool late =
        work.step.group == kHastyGroup && group.timeout != kNone && group.nodes[rank].empty();
    const Fails fails = group.broken ? Fails::kYes : Fails::kNo;
    const int cause = failures_.Add(late ? Fails::kMaybe : fails);
    Node node = {.effect = late ? Node::Effect::kScramble : Node::Effect::kCopy,
                 .written = work.cells[i],
                 .reads = {sum},
                 .stream = on_stream ? streams[i] : kNone,
                 .capture = capture,
                 .broken_by = {cause}};
    if (!platform_.driver_holds_work && !late) node.broken_by.Add(inputs);

    Position& task = tasks[i] = streams_[streams[i]];
    const int id = Append(task, node, rank);
    task.earlier.Add(group.nodes[rank]);
    group.nodes[rank].Add(id);
    group.threats.Add(task.causes);
    // A group that fails also fails the operations that it has not finished.
    doubts_.push_back({&group.threats, cause, id});
    if (work.step.group == kHastyGroup && group.timeout == kNone) group.timeout = cause;
    if (on_stream) {
      streams_[streams[i]] = task;
    } else {
      task.own = {};
    }
    tasks_[rank].push_back(task);
  }
  return tasks;
}

void Model::Capture(const Step& step) {
  Work work = Bind(step);
  for (int& stream : work.step.streams)
    stream = static_cast<int>(std::ranges::find(capturing(), stream) - capturing().begin());
  for (size_t i = 0; i < work.cells.size(); ++i) {
    Cell& cell = history_.cell(work.cells[i]);
    if (cell.capture != capture_.capture || cell.named_by_its_graph) continue;
    cell.named_by_its_graph = true;
    cell.is_input = step.kind == Kind::kAllReduce || i == 1;
  }
  capture_.body.push_back(work);
}

// A graph that names a buffer from another graph of its pool waits for that graph's last replay.
// Whether a failure still counts once the host has waited for that replay, once it has failed
// another replay of this graph, or once a later replay has succeeded, the contract leaves open.
void Model::FollowProducers(const Graph& graph, int rank, Position& position) {
  const int pool = PoolOf(graph, graph.streams[rank]);
  IdSet producers;
  for (const Work& work : graph.body) {
    for (const int id : work.cells) {
      const Cell& cell = history_.cell(id);
      if (cell.pool == pool && cell.capture != graph.capture) producers.Add(cell.capture);
    }
  }
  for (const int producer : producers.ids()) {
    const auto found = outputs_.find({producer, pool});
    if (found == outputs_.end()) continue;
    Output& output = found->second;
    const bool exists = std::ranges::count(graphs_, producer, &Graph::capture) != 0;
    if (exists && !output.readers.Has(graph.capture) && !ended_.Includes(output.last_nodes))
      position.causes.Add(output.last_causes);
    output.readers.Add(graph.capture);
    const int cause = failures_.Add(Fails::kNo);
    const Node node = {.stream = kNone, .broken_by = {cause}};
    doubts_.push_back({&output.all_causes, cause, Append(position, node, kNone)});
  }
}

void Model::Replay(const Step& step, const Answer& answer) {
  const Graph& graph = graphs_[step.graph];
  std::vector<int> streams = step.streams;
  std::vector<IdSet> before(streams.size());
  for (size_t rank = 0; rank < streams.size(); ++rank) {
    if (answer.status[rank] != POLYDEV_OK) streams[rank] = kNone;
    if (streams[rank] == kNone) continue;
    Position& position = streams_[streams[rank]];
    before[rank] = position.own;
    position.earlier.Add(pool_nodes_[PoolOf(graph, streams[rank])]);
    FollowProducers(graph, static_cast<int>(rank), position);
    Append(position, {.stream = streams[rank]}, kNone);
  }
  for (const Work& work : graph.body) {
    if (work.step.kind == Kind::kAllReduce) {
      Reduce(work, streams, graph.capture);
    } else if (const int stream = streams[work.step.streams[0]]; stream != kNone) {
      Queue(work, stream, graph.capture);
    }
  }
  for (size_t rank = 0; rank < streams.size(); ++rank) {
    if (streams[rank] == kNone) continue;
    const Position& position = streams_[streams[rank]];
    const int pool = PoolOf(graph, streams[rank]);
    Output& output = outputs_[{graph.capture, pool}];
    output.last_nodes = {};
    for (const int node : position.own.ids()) {
      if (!before[rank].Has(node)) output.last_nodes.Add(node);
    }
    output.last_causes = position.causes;
    output.all_causes.Add(position.causes);
    output.readers = {};
    pool_nodes_[pool].Add(output.last_nodes);
    // The product need not know whether a replay failed before its collective or after it.
    if (graph.HasCollective()) groups_[kPatientGroup].threats.Add(position.causes);
  }
}

void Model::Allocate(const Step& step) {
  Cell cell = {.allocated_at = time_};
  if (IsCaptured(step.streams[0])) {
    cell.pool = PoolOf(capture_, step.streams[0]);
    cell.capture = capture_.capture;
  }
  buffers_[step.buffers[0]] = history_.Add(cell);
}

void Model::Release(int buffer) {
  Cell& cell = history_.cell(buffers_[buffer]);
  cell.released_at = time_;
  if (!capture_.streams.empty() && cell.capture == capture_.capture) cell.is_input = false;
  buffers_[buffer] = kNone;
}

void Model::SpreadDoubts() {
  std::erase_if(doubts_, [&](const Doubt& doubt) { return ended_.Has(doubt.node); });
  for (bool changed = true; changed;) {
    changed = false;
    for (const Doubt& doubt : doubts_)
      changed |= failures_.MayFail(*doubt.threats) && failures_.Suspect(doubt.cause);
  }
}

}  // namespace polydev::test::model
