// The bytes that one host operation sends to other ranks, or receives from them.
#ifndef POLYDEV_CORE_COLLECTIVE_FLOWS_H_
#define POLYDEV_CORE_COLLECTIVE_FLOWS_H_

#include <cstddef>
#include <cstdint>
#include <vector>
#include "core/collective/transport.h"

namespace polydev::core {

// A run of bytes between this rank and one peer. It travels as one message for each chunk, or as a
// single empty message if it has no bytes.
struct Flow {
  bool ended() const { return started && done == header.bytes; }

  uint32_t peer;
  bool started;
  Header header;  // What each message carries, or must carry.
  std::byte* data;
  uint64_t done;
  size_t next;  // For Flows: 1 + the backlog's index of the peer's next flow, or 0.
};

// An operation's flows in one direction.
//
// A peer's flows travel one after another, so iterating yields only the current flow of each peer.
// The rest wait in a backlog. A pass over the flows therefore costs the same however many messages
// a batch holds. The vectors keep their memory between operations.
class Flows {
 public:
  explicit Flows(uint32_t ranks) : last_(ranks) { current_.reserve(ranks); }

  auto begin() { return current_.begin(); }
  auto end() { return current_.end(); }
  Flow& operator[](size_t index) { return current_[index]; }
  size_t size() const { return current_.size(); }
  bool ended() const { return unended_ == 0; }

  // Returns an empty flow behind the peer's others, for the caller to fill in.
  Flow& Add(uint32_t peer) {
    Last& last = last_[peer];
    if (last.list != nullptr) (*last.list)[last.index].next = backlog_.size() + 1;
    std::vector<Flow>& list = last.list != nullptr ? backlog_ : current_;
    last = {&list, list.size()};
    ++unended_;
    Flow& flow = list.emplace_back();
    flow.peer = peer;
    return flow;
  }

  // Counts one message of `size` bytes. If that ends `flow`, the peer's next flow replaces `flow`.
  void Advance(Flow& flow, uint64_t size) {
    flow.started = true;
    flow.done += size;
    if (flow.done != flow.header.bytes) return;
    --unended_;
    if (flow.next != 0) flow = backlog_[flow.next - 1];
  }

  void Clear() {
    for (const Flow& flow : current_) last_[flow.peer].list = nullptr;
    current_.clear();
    backlog_.clear();
    unended_ = 0;
  }

 private:
  // Where the flow that was last added for a peer lies.
  struct Last {
    std::vector<Flow>* list;
    size_t index;
  };

  std::vector<Flow> current_;
  std::vector<Flow> backlog_;
  std::vector<Last> last_;  // By peer.
  size_t unended_ = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_FLOWS_H_
