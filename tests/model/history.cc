#include "tests/model/history.h"

namespace polydev::test::model {
namespace {

using Value = std::optional<uint32_t>;

enum class Fate { kRuns, kSkipped, kUnknown };

Fate FateOf(const Node& node, const Failures& failures) {
  const Fails before = failures.Of(node.skipped_by);
  if (before == Fails::kYes && !node.held_by_driver) return Fate::kSkipped;
  return before == Fails::kNo && !failures.MayFail(node.broken_by) ? Fate::kRuns : Fate::kUnknown;
}

Value Result(const Node& node, const std::vector<Value>& values) {
  if (node.effect == Node::Effect::kSet) return node.value;
  if (node.effect == Node::Effect::kScramble) return std::nullopt;
  uint32_t sum = 0;  // A copy is the sum of one value.
  for (const int read : node.reads) {
    const Value& value = values[read];
    if (!value) return std::nullopt;
    sum += *value;
  }
  return sum;
}

}  // namespace

int History::Add(const Cell& cell) {
  cells_.push_back(cell);
  return static_cast<int>(cells_.size()) - 1;
}

int History::Add(const Node& node) {
  nodes_.push_back(node);
  return static_cast<int>(nodes_.size()) - 1;
}

bool History::MayShareMemory(int one, int other) const {
  const Cell& a = cells_[one];
  const Cell& b = cells_[other];
  return one == other || (a.pool != kNone && a.pool == b.pool &&
                          (a.released_at < b.allocated_at || b.released_at < a.allocated_at));
}

int History::FindRace(int cell, bool writes, const IdSet& earlier) const {
  const auto overlaps = [&](int other) { return other != kNone && MayShareMemory(cell, other); };
  for (int id = static_cast<int>(nodes_.size()) - 1; id >= 0; --id) {
    const Node& node = nodes_[id];
    if (earlier.Has(id) || node.effect == Node::Effect::kSum) continue;
    if (overlaps(node.written) || (writes && std::ranges::any_of(node.reads, overlaps))) return id;
  }
  return kNone;
}

Value History::ValueOf(int cell, const Failures& failures) const {
  std::vector<Value> values(cells_.size());
  std::ranges::transform(cells_, values.begin(), &Cell::first_value);
  for (const Node& node : nodes_) {
    const Fate fate = node.written != kNone ? FateOf(node, failures) : Fate::kSkipped;
    if (fate == Fate::kSkipped) continue;
    const Value result = fate == Fate::kRuns ? Result(node, values) : std::nullopt;
    for (int other = 0; other < static_cast<int>(cells_.size()); ++other) {
      const bool is_protected = cells_[other].is_input && cells_[other].capture == node.capture;
      if (!is_protected && MayShareMemory(node.written, other)) values[other].reset();
    }
    values[node.written] = result;
  }
  return values[cell];
}

History::Calls History::CallsOf(uint32_t function, const Failures& failures) const {
  Calls calls;
  for (const Node& node : nodes_) {
    if (node.effect != Node::Effect::kCall || node.value != function) continue;
    const Fate fate = FateOf(node, failures);
    calls.least += fate == Fate::kRuns ? 1 : 0;
    calls.most += fate != Fate::kSkipped ? 1 : 0;
  }
  return calls;
}

}  // namespace polydev::test::model
