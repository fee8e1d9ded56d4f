// Collectives on the host, over any transport.
//
// An operation is a set of flows of bytes between pairs of ranks, which one loop moves in chunks.
// Every pair of a collective has a flow each way, if only an empty one, so each rank sees what all
// the others are doing. A reduction reads its inputs straight from the messages and in the order of
// the ranks, so its bits depend on nothing else.
#ifndef POLYDEV_CORE_COLLECTIVE_HOST_ENGINE_H_
#define POLYDEV_CORE_COLLECTIVE_HOST_ENGINE_H_

#include <memory>
#include <span>
#include <vector>
#include "core/collective/health.h"
#include "core/collective/reduce.h"
#include "core/collective/staging.h"
#include "core/collective/transport.h"

namespace polydev::core {

class HostEngine {
 public:
  HostEngine(const Membership& members, Health& health, std::unique_ptr<Transport> transport);

  const char* name() const { return transport_->name(); }

  // One collective, or any sends and receives. A failure is the group's. With `staging` null the
  // host can reach all of their memory.
  void Run(std::span<const Collective> operations, Staging* staging, uint64_t timeout_ns);
  // Only compares the operations with the other ranks'.
  void Compare(std::span<const Collective> operations);
  // Tells the other ranks of the group's failure, unless an operation is about to.
  void Leave() noexcept;

 private:
  struct Flow {
    bool ended() const { return started && done == header.bytes; }

    uint32_t peer;
    bool started;
    Header header;
    std::byte* data;
    uint64_t done;
  };
  class Waiter;

  void Execute(std::span<const Collective> operations, Staging* staging, bool with_data,
               uint64_t timeout_ns);
  void AddFlow(std::vector<Flow>& flows, const Collective& operation, uint32_t peer,
               std::byte* data, uint64_t bytes) const;
  void PlanPairs(std::span<const Collective> operations);
  void PlanCopies(const Collective& operation);
  void Reduce(const Collective& operation);

  // Moves all flows to their ends. With a reducer, what comes in is combined with `own` into
  // `result`.
  void Move(Reducer reducer = nullptr, uint32_t width = 1, const std::byte* own = nullptr,
            std::byte* result = nullptr, uint64_t bytes = 0);
  // Each of these returns whether it got anywhere.
  bool SendChunks();
  bool ReceiveChunks();
  bool CopyOwnChunk();
  // The flow's next message, once it has come and has been checked.
  const Header* Expect(const Flow& flow);
  [[noreturn]] void FailMismatch(const Flow& flow, const Header& theirs) const;
  void CheckPeers(const Deadline& deadline);
  std::vector<uint32_t> Awaited();
  void Flush();

  const Membership& members_;
  Health& health_;
  const std::unique_ptr<Transport> transport_;
  const size_t chunk_;
  Lock lock_;
  bool left_ = false;
  uint64_t sequence_ = 0;  // Counts the collectives, from 1.

  // Of the operation that runs.
  Staging* staging_ = nullptr;
  bool with_data_ = true;
  uint64_t timeout_ns_ = 0;
  bool in_place_ = false;  // Each incoming flow overwrites the outgoing one at the same index.
  std::vector<Flow> outgoing_;
  std::vector<Flow> incoming_;
  struct OwnCopy {
    std::byte* to;
    const std::byte* from;
    uint64_t left;
  };
  std::vector<OwnCopy> own_copies_;
  std::vector<uint64_t> turn_;  // By peer: the latest pass in which a flow has had its turn.
  uint64_t passes_ = 0;
  std::vector<const std::byte*> inputs_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_HOST_ENGINE_H_
