// The oracle: what the contract of order, errors and waits lets the product answer.
#ifndef POLYDEV_TESTS_MODEL_MODEL_H_
#define POLYDEV_TESTS_MODEL_MODEL_H_

#include <array>
#include <map>
#include <optional>
#include <stdexcept>
#include <vector>

#include "tests/model/history.h"
#include "tests/model/program.h"

namespace polydev::test::model {

// An answer that the contract does not allow.
struct Breach : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Follows a program step by step, without calling the product, and judges the product's answers:
//
//  1. A stream or an event fails exactly if a chain of the program's waits leads to a failure. The
//     links are stream order, waits for events, collectives, and a graph's use of a buffer from
//     another graph of its pool. Reusing memory, sharing a pool and sharing a generator are none.
//     Synchronising a stream clears its error, but an event keeps its own.
//  2. Work behind a failure is skipped. The exception is work that a driver held before the host
//     saw the failure, whose results are unknown.
//  3. A refused call queues nothing, and only a bad argument, a faulty hook or a failed group
//     justifies a refusal. A skipped collective fails its group.
//  4. Work behind a closed gate has not ended. The runner checks that no call blocks on a gate.
//  5. Buffers hold what the steps compute, once a wait has covered the work that writes them.
//
// The model also says which steps a correct program may take next: none that races with queued
// work, and no wait that a closed gate could hold for ever.
class Model {
 public:
  // `waiter` must wait for `other` before the step. Either is kNone if it is no stream.
  struct Race {
    int waiter;
    int other;
  };

  // With `faulty_hooks`, any call may be refused and any operation may fail.
  Model(Platform platform, bool faulty_hooks);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  bool Admits(const Step& step) const { return IsValid(step) && !FindRace(step); }
  // Whether the step's objects exist and are in a state to take it. Races do not count.
  bool IsValid(const Step& step) const;
  // For a valid step.
  std::optional<Race> FindRace(const Step& step) const;

  // Takes a step that the model admits. Throws a Breach if the answer is wrong.
  void Apply(const Step& step, const Answer& answer);
  // One of the right answers, for writing programs without the product.
  Answer Predict(const Step& step) const;
  // Throws a Breach unless the host function may have run that often. All work must have ended.
  void CheckCalls(uint32_t function, int calls) const;

  // The streams that are capturing, by rank.
  const std::vector<int>& capturing() const { return capture_.streams; }
  // The streams that captured a graph, or none if the graph is empty.
  const std::vector<int>& StreamsOf(int graph) const { return graphs_[graph].streams; }

 private:
  // A point in a stream's work, which is also what an event stands for.
  struct Position {
    IdSet own;      // The nodes that have ended once the point is reached.
    IdSet earlier;  // Those that have ended if nothing failed: a failed stream skips its waits too.
    IdSet causes;   // Of failure.
  };

  // A step with its buffers' cells at the time of the call. `streams` holds ranks in a graph.
  struct Work {
    Step step;
    std::vector<int> cells;
  };

  struct Graph {
    bool HasCollective() const {
      return std::ranges::any_of(
          body, [](const Work& work) { return work.step.kind == Kind::kAllReduce; });
    }

    std::vector<int> streams;
    std::vector<Work> body;
    int capture = kNone;  // Counts the program's captures.
    bool shares_pool = false;
    bool may_be_spoiled = false;
  };

  struct Group {
    bool broken = false;
    IdSet threats;               // The causes that may fail the group.
    std::array<IdSet, 2> nodes;  // By rank.
    int timeout = kNone;         // The cause that stands for a rank that never called.
  };

  // A cause that is uncertain if `threats` may fail before the host knows that `node` has ended.
  struct Doubt {
    const IdSet* threats;
    int cause;
    int node;
  };

  // What the replays of one capture on one rank leave for the graphs that name its buffers.
  struct Output {
    IdSet last_nodes;
    IdSet last_causes;
    IdSet all_causes;
    IdSet readers;  // The captures that have been replayed since.
  };

  // In admission.cc.
  bool IsCaptured(int stream) const;
  bool CanUse(int buffer, int stream) const;
  bool CanQueue(const Step& step) const;
  bool CanReduce(const Step& step) const;
  bool CanBegin(const Step& step) const;
  bool CanAwait(const Step& step) const;
  std::optional<Race> FindRace(const Work& work, size_t index, int stream,
                               const IdSet& also_earlier) const;

  // In queueing.cc.
  Work Bind(const Step& step) const;
  int PoolOf(const Graph& graph, int stream) const;
  int Append(Position& position, Node node, int device);
  void Queue(const Work& work, int stream, int capture);
  std::vector<Position> Reduce(const Work& work, const std::vector<int>& streams, int capture);
  void Capture(const Step& step);
  void Replay(const Step& step, const Answer& answer);
  void FollowProducers(const Graph& graph, int rank, Position& position);
  void Allocate(const Step& step);
  void Release(int buffer);
  void SpreadDoubts();

  // In model.cc.
  bool MayRefuse(const Step& step) const;
  bool MayFailGroup(const Step& step) const;
  void ApplyQueueing(const Step& step, const Answer& answer);
  void ApplyAllReduce(const Step& step, const Answer& answer);
  void EndCapture(const Answer& answer);
  void Observe(const Position& position, Mode mode, polydev_status status);
  void SynchronizeDevice(int device, int errors);
  void Read(int buffer, const Answer& answer) const;
  int CountStreams(int device, Fails at_least) const;

  const Platform platform_;
  const bool faulty_hooks_;
  Failures failures_;
  History history_;
  int time_ = 0;  // Counts the steps.
  IdSet ended_;   // The nodes that the host knows to have ended.
  std::vector<int> closed_gates_;

  std::array<Position, kStreams> streams_;
  std::array<std::optional<Position>, kEvents> events_;
  std::array<int, kBuffers> buffers_{};  // Cells.
  std::array<Group, 2> groups_;
  std::array<std::vector<Position>, 2> tasks_;  // By rank, since its device was last synchronised.
  std::vector<Doubt> doubts_;

  std::array<Graph, kGraphs> graphs_;
  Graph capture_;  // The one under way, if it has streams.
  int captured_graph_ = kNone;
  int captures_ = 0;
  std::map<int, IdSet> pool_nodes_;                // By pool: the nodes of its replays.
  std::map<std::pair<int, int>, Output> outputs_;  // By capture and pool.
};

}  // namespace polydev::test::model

#endif  // POLYDEV_TESTS_MODEL_MODEL_H_
