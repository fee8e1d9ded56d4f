// The work that a program has queued, and what it leaves in memory.
#ifndef POLYDEV_TESTS_MODEL_HISTORY_H_
#define POLYDEV_TESTS_MODEL_HISTORY_H_

#include <climits>
#include <cstdint>
#include <optional>
#include <vector>

#include "tests/model/failures.h"

namespace polydev::test::model {

inline constexpr int kNone = -1;

// One allocation. A buffer's number names a new cell each time that it is allocated.
struct Cell {
  std::optional<uint32_t> first_value;
  int pool = kNone;     // The graph pool that the cell came from.
  int capture = kNone;  // The capture that allocated the cell.
  int allocated_at = 0;
  int released_at = INT_MAX;
  bool named_by_its_graph = false;
  // Its graph reads the cell before writing it, so that graph's scratch must not overwrite it.
  bool is_input = false;
};

// One operation on one stream or rank.
struct Node {
  enum class Effect { kNothing, kSet, kCopy, kSum, kScramble, kCall };

  Effect effect = Effect::kNothing;
  int written = kNone;          // A cell.
  std::vector<int> reads;       // Cells.
  uint32_t value = 0;           // What kSet writes, or the id of kCall's host function.
  int stream = kNone;           // None for work on a group's own stream.
  int capture = kNone;          // The capture whose replay queued the node.
  IdSet skipped_by;             // The causes of failure that come before the node.
  IdSet broken_by;              // The causes that can make the node fail half way.
  bool held_by_driver = false;  // Whether the node may run even behind a failure.
};

// The cells and nodes of a program. Programs are free of races, so running the nodes one by one in
// the order of their calls gives the values that every correct schedule gives.
class History {
 public:
  struct Calls {
    int least = 0;
    int most = 0;
  };

  int Add(const Cell& cell);
  int Add(const Node& node);
  Cell& cell(int id) { return cells_[id]; }
  const Cell& cell(int id) const { return cells_[id]; }
  const Node& node(int id) const { return nodes_[id]; }

  // Returns the newest node outside `earlier` that would race with an access of the cell, or kNone.
  int FindRace(int cell, bool writes, const IdSet& earlier) const;

  // The cell's value once all nodes have ended, unless the contract leaves it open.
  std::optional<uint32_t> ValueOf(int cell, const Failures& failures) const;
  // How often a host function runs.
  Calls CallsOf(uint32_t function, const Failures& failures) const;

 private:
  // A pool may give the memory of a released cell to a later one, while graphs still use both.
  bool MayShareMemory(int one, int other) const;

  std::vector<Cell> cells_;
  std::vector<Node> nodes_;
};

}  // namespace polydev::test::model

#endif  // POLYDEV_TESTS_MODEL_HISTORY_H_
