#include "core/collective/host_engine.h"

#include <algorithm>
#include <mutex>
#include <utility>

namespace polydev::core {
namespace {

// From this size on, an all-reduce among more than two ranks is split: each rank reduces one part,
// and then sends that part to the others. Below it, the second round costs more than it saves.
constexpr uint64_t kSplitBytes = 8192;

// From this size on, the ranks' outputs would push each other out of a processor's last cache.
constexpr uint64_t kUncachedBytes = uint64_t{16} << 20;

std::byte* At(const MemoryRange& range, uint64_t offset = 0) {
  return reinterpret_cast<std::byte*>(range.address + offset);
}

struct Part {
  uint64_t offset;
  uint64_t bytes;
};

// The part of each rank's input that `rank` reduces.
[[gnu::always_inline]] inline Part PartOf(const Collective& operation, uint64_t rank,
                                          uint64_t ranks, bool split) {
  const uint64_t bytes = operation.count * operation.width;
  if (operation.kind == POLYDEV_REDUCE_SCATTER) return {rank * bytes, bytes};
  if (!split) return {0, operation.kind == POLYDEV_REDUCE && rank != operation.peer ? 0 : bytes};
  const uint64_t each = (bytes / ranks / 64 + 1) * 64;
  const uint64_t begin = std::min(rank * each, bytes);
  return {begin, std::min(each, bytes - begin)};
}

}  // namespace

HostEngine::HostEngine(const Membership& members, Health& health,
                       std::unique_ptr<Transport> transport)
    : members_(members),
      health_(health),
      transport_(std::move(transport)),
      exchange_(members, health, *transport_) {}

void HostEngine::Run(std::span<const Collective> operations, Staging* staging,
                     uint64_t timeout_ns) {
  Execute(operations, staging, true, timeout_ns);
}

void HostEngine::Compare(std::span<const Collective> operations) {
  Execute(operations, nullptr, false, members_.timeout_ns);
}

void HostEngine::Leave() noexcept {
  if (!lock_.TryLock()) return;
  const std::lock_guard guard(lock_, std::adopt_lock);
  LeaveLocked();
}

void HostEngine::RequireNoRankGaveUp() {
  if (!lock_.TryLock()) return;  // The running operation notices by itself.
  const std::lock_guard guard(lock_, std::adopt_lock);
  for (uint32_t peer = 0; peer < members_.size(); ++peer) {
    if (const auto why = peer != members_.rank ? transport_->WhyGaveUp(peer) : std::nullopt)
      Fail(POLYDEV_FAILED, members_.Name(peer), " ", *why);
  }
}

void HostEngine::LeaveLocked() noexcept {
  if (!std::exchange(left_, true)) transport_->Leave(health_.failure()->what());
}

void HostEngine::Execute(std::span<const Collective> operations, Staging* staging, bool with_data,
                         uint64_t timeout_ns) {
  std::unique_lock lock(lock_);
  try {
    health_.Require();
    const Collective& first = operations[0];
    Exchange::Context& context = exchange_.context();
    context.staging = staging;
    context.timeout_ns = timeout_ns;
    context.sequence += first.is_pairwise() ? 0 : 1;
    context.in_place = false;
    // A reduction in place has just read each part of its output, so the cache holds that part.
    context.bypass_cache = operations.size() == 1 && first.output.size >= kUncachedBytes &&
                           !(first.reduces() && Overlap(first.input, first.output));
    with_data_ = with_data;
    if (first.is_pairwise()) {
      RunPairs(operations);
    } else if (first.reduces() && with_data) {
      RunReduction(first);
    } else {
      RunCopies(first);
    }
  } catch (const std::exception&) {
    health_.Fail(CurrentError());
    LeaveLocked();
    throw;
  }
  lock.unlock();
  // A Leave during the operation found the lock taken, and has told nobody.
  if (health_.failure() != nullptr) [[unlikely]]
    Leave();
}

[[gnu::always_inline]] inline Flow& HostEngine::AddFlow(Flows& flows, const Collective& operation,
                                                        uint32_t peer, std::byte* data,
                                                        uint64_t bytes) const {
  const bool pairwise = operation.is_pairwise();
  Flow& flow = flows.Add(peer);
  flow.data = data;
  flow.header.what =
      Header::What(pairwise ? uint32_t{POLYDEV_SEND} : operation.kind, operation.type,
                   operation.reduction, pairwise ? 0 : operation.peer);
  flow.header.count =
      operation.kind == POLYDEV_ALL_TO_ALL ? bytes / operation.width : operation.count;
  flow.header.bytes = with_data_ ? bytes : 0;
  return flow;
}

void HostEngine::RunPairs(std::span<const Collective> operations) {
  // The caller has checked that this rank's sends to itself match its receives, in order.
  auto own_send = operations.begin();
  const auto is_own_send = [&](const Collective& operation) {
    return operation.kind == POLYDEV_SEND && operation.peer == members_.rank;
  };
  for (const Collective& operation : operations) {
    const bool sends = operation.kind == POLYDEV_SEND;
    const MemoryRange& range = sends ? operation.input : operation.output;
    if (operation.peer != members_.rank) {
      AddFlow(sends ? exchange_.outgoing() : exchange_.incoming(), operation, operation.peer,
              At(range), range.size);
    } else if (!sends && with_data_) {
      own_send = std::find_if(own_send, operations.end(), is_own_send);
      exchange_.AddOwnCopy(At(range), At(own_send++->input), range.size);
    }
  }
  exchange_.Move();
}

void HostEngine::RunCopies(const Collective& operation) {
  const bool all_to_all = operation.kind == POLYDEV_ALL_TO_ALL;
  exchange_.context().in_place = all_to_all && Overlap(operation.input, operation.output);
  operation.ForEachPeer(members_, [&](uint32_t peer, uint64_t input_offset, uint64_t sent,
                                      uint64_t output_offset, uint64_t received) {
    std::byte* input = At(operation.input, input_offset);
    std::byte* output = At(operation.output, output_offset);
    if (peer == members_.rank) {
      if (with_data_) exchange_.AddOwnCopy(output, input, sent);
      return;
    }
    Flow& out = AddFlow(exchange_.outgoing(), operation, peer, input, sent);
    Flow& in = AddFlow(exchange_.incoming(), operation, peer, output, received);
    if (!all_to_all) return;
    // An all-to-all has no root, so that field carries the count of the opposite direction. A
    // sender then learns too that its receiver expects another count.
    out.header.what |= Header::What(0, 0, 0, received / operation.width);
    in.header.what |= Header::What(0, 0, 0, sent / operation.width);
  });
  exchange_.Move();
}

void HostEngine::RunReduction(const Collective& operation) {
  const uint32_t ranks = members_.size();
  const bool all_reduce = operation.kind == POLYDEV_ALL_REDUCE;
  const bool split = all_reduce && ranks > 2 && operation.count * operation.width >= kSplitBytes;
  const Part own = PartOf(operation, members_.rank, ranks, split);
  for (uint32_t peer = 0; peer < ranks; ++peer) {
    if (peer == members_.rank) continue;
    const Part theirs = PartOf(operation, peer, ranks, split);
    AddFlow(exchange_.outgoing(), operation, peer, At(operation.input, theirs.offset),
            theirs.bytes);
    AddFlow(exchange_.incoming(), operation, peer, nullptr, own.bytes);
  }
  std::byte* result = At(operation.output, split ? own.offset : 0);
  exchange_.context().in_place = all_reduce && !split;
  exchange_.Reduce({ReducerFor(operation.type, operation.reduction), operation.width,
                    At(operation.input, own.offset), result, own.bytes});
  if (!split) return;
  for (uint32_t peer = 0; peer < ranks; ++peer) {
    if (peer == members_.rank) continue;
    const Part theirs = PartOf(operation, peer, ranks, split);
    AddFlow(exchange_.outgoing(), operation, peer, result, own.bytes);
    AddFlow(exchange_.incoming(), operation, peer, At(operation.output, theirs.offset),
            theirs.bytes);
  }
  exchange_.Move();
}

}  // namespace polydev::core
