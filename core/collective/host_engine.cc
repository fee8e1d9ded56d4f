#include "core/collective/host_engine.h"

#include <algorithm>
#include <mutex>
#include <thread>

namespace polydev::core {
namespace {

using namespace std::chrono_literals;

// From this size on, more than two ranks each reduce a part and then share it.
constexpr uint64_t kSplitBytes = 8192;

std::byte* At(const Range& range, uint64_t offset = 0) {
  return reinterpret_cast<std::byte*>(range.address + offset);
}

void Relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  __asm__ volatile("yield");
#endif
}

}  // namespace

// Spins for about as long as a message takes, then yields to the ranks that may share this core,
// and then sleeps.
class HostEngine::Waiter {
 public:
  explicit Waiter(HostEngine& engine) : engine_(engine) {}

  void After(bool progress) {
    if (progress) {
      spins_ = 0;
    } else if (++spins_ < kSpins) {
      Relax();
    } else {
      Pause();
    }
  }

 private:
  static constexpr uint64_t kSpins = 200;

  [[gnu::noinline]] void Pause() {
    if (spins_ == kSpins || !deadline_) deadline_.emplace(engine_.timeout_ns_);
    const Clock::duration waited = Clock::now() - deadline_->start();
    if (waited < 2ms) {
      std::this_thread::yield();
      return;
    }
    engine_.CheckPeers(*deadline_);
    std::this_thread::sleep_for(std::min<Clock::duration>(waited / 64, 2ms));
  }

  HostEngine& engine_;
  uint64_t spins_ = 0;
  std::optional<Deadline> deadline_;
};

HostEngine::HostEngine(const Membership& members, Health& health,
                       std::unique_ptr<Transport> transport)
    : members_(members),
      health_(health),
      transport_(std::move(transport)),
      chunk_(transport_->chunk()),
      turn_(members.size()),
      inputs_(members.size()) {}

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
  if (!std::exchange(left_, true)) transport_->Leave(health_.failure()->what());
}

void HostEngine::Execute(std::span<const Collective> operations, Staging* staging, bool with_data,
                         uint64_t timeout_ns) {
  try {
    const std::lock_guard guard(lock_);
    health_.Require();
    staging_ = staging;
    with_data_ = with_data;
    timeout_ns_ = timeout_ns;
    in_place_ = false;
    const Collective& first = operations[0];
    sequence_ += first.is_pairwise() ? 0 : 1;
    if (first.reduces() && with_data) {
      Reduce(first);
    } else {
      first.is_pairwise() ? PlanPairs(operations) : PlanCopies(first);
      Move();
    }
  } catch (const std::exception&) {
    health_.Fail(CurrentError());
    Leave();
    throw;
  }
  if (health_.failure() != nullptr) [[unlikely]]
    Leave();  // An abort could not tell them meanwhile.
}

void HostEngine::AddFlow(std::vector<Flow>& flows, const Collective& operation, uint32_t peer,
                         std::byte* data, uint64_t bytes) const {
  const bool pairwise = operation.is_pairwise();
  const uint64_t count =
      operation.kind == POLYDEV_ALL_TO_ALL ? bytes / operation.width : operation.count;
  // Written in place: copying what has just been written field by field stalls.
  Flow& flow = flows.emplace_back();
  flow.peer = peer;
  flow.data = data;
  flow.header.what =
      Header::What(pairwise ? uint32_t{POLYDEV_SEND} : operation.kind, operation.type,
                   operation.reduction, pairwise ? 0 : operation.peer);
  flow.header.count = count;
  flow.header.bytes = with_data_ ? bytes : 0;
}

void HostEngine::PlanPairs(std::span<const Collective> operations) {
  auto own_send = operations.begin();
  const auto to_self = [&](const Collective& operation) {
    return operation.kind == POLYDEV_SEND && operation.peer == members_.rank;
  };
  for (const Collective& operation : operations) {
    const bool sends = operation.kind == POLYDEV_SEND;
    const Range& range = sends ? operation.input : operation.output;
    if (operation.peer != members_.rank) {
      AddFlow(sends ? outgoing_ : incoming_, operation, operation.peer, At(range), range.size);
    } else if (!sends && with_data_) {
      own_send = std::find_if(own_send, operations.end(), to_self);
      own_copies_.push_back({At(range), At(own_send++->input), range.size});
    }
  }
}

void HostEngine::PlanCopies(const Collective& operation) {
  in_place_ = operation.kind == POLYDEV_ALL_TO_ALL && Overlap(operation.input, operation.output);
  operation.ForEachPeer(members_, [&](uint32_t peer, uint64_t in, uint64_t sent, uint64_t out,
                                      uint64_t received) {
    if (peer != members_.rank) {
      AddFlow(outgoing_, operation, peer, At(operation.input, in), sent);
      AddFlow(incoming_, operation, peer, At(operation.output, out), received);
      if (operation.kind != POLYDEV_ALL_TO_ALL) return;
      // In place of a root, so that a sender too learns of a receiver that expects another count.
      outgoing_.back().header.what |= Header::What(0, 0, 0, received / operation.width);
      incoming_.back().header.what |= Header::What(0, 0, 0, sent / operation.width);
    } else if (with_data_ && sent != 0 && At(operation.input, in) != At(operation.output, out)) {
      own_copies_.push_back({At(operation.output, out), At(operation.input, in), sent});
    }
  });
}

void HostEngine::Reduce(const Collective& operation) {
  const uint64_t bytes = operation.count * operation.width;
  const uint64_t size = members_.size();
  const bool split = operation.kind == POLYDEV_ALL_REDUCE && size > 2 && bytes >= kSplitBytes;
  // The part of the input that a rank reduces.
  const auto part = [&](uint64_t rank) -> std::pair<uint64_t, uint64_t> {
    if (operation.kind == POLYDEV_REDUCE_SCATTER) return {rank * bytes, bytes};
    if (!split) return {0, operation.kind == POLYDEV_REDUCE && rank != operation.peer ? 0 : bytes};
    const uint64_t each = (bytes / size / 64 + 1) * 64;
    return {std::min(rank * each, bytes),
            std::min((rank + 1) * each, bytes) - std::min(rank * each, bytes)};
  };
  const auto [offset, own_bytes] = part(members_.rank);
  for (uint32_t peer = 0; peer < size; ++peer) {
    if (peer == members_.rank) continue;
    AddFlow(outgoing_, operation, peer, At(operation.input, part(peer).first), part(peer).second);
    AddFlow(incoming_, operation, peer, nullptr, own_bytes);
  }
  std::byte* result = At(operation.output, split ? offset : 0);
  in_place_ = operation.kind == POLYDEV_ALL_REDUCE && !split;
  Move(ReducerFor(operation.type, operation.reduction), operation.width,
       At(operation.input, offset), result, own_bytes);
  if (!split) return;
  for (uint32_t peer = 0; peer < size; ++peer) {
    if (peer == members_.rank) continue;
    AddFlow(outgoing_, operation, peer, result, own_bytes);
    AddFlow(incoming_, operation, peer, At(operation.output, part(peer).first), part(peer).second);
  }
  Move();
}

void HostEngine::Move(Reducer reducer, uint32_t width, const std::byte* own, std::byte* result,
                      uint64_t bytes) {
  const auto all_ended = [](const std::vector<Flow>& flows) {
    return std::ranges::all_of(flows, &Flow::ended);
  };
  uint64_t reduced = 0;
  bool reducing = reducer != nullptr;
  const auto reduce_chunk = [&] {
    const uint64_t size = std::min<uint64_t>(chunk_, bytes - reduced);
    bool ready = true;
    for (const Flow& flow : incoming_) {
      const Header* message = Expect(flow);
      ready &= message != nullptr;
      if (message != nullptr) inputs_[flow.peer] = transport_->Payload(flow.peer, *message);
    }
    if (!ready || (in_place_ && std::ranges::any_of(outgoing_, [&](const Flow& flow) {
                     return flow.done < reduced + size;
                   })))
      return false;
    inputs_[members_.rank] = own + reduced;
    if (staging_ != nullptr) staging_->AwaitInput(own + reduced, size);
    reducer(result + reduced, inputs_, size / width);
    if (staging_ != nullptr) staging_->NoteOutput(result + reduced, size);
    reduced += size;
    for (Flow& flow : incoming_) {
      transport_->Drop(flow.peer);
      flow.started = true;
      flow.done = reduced;
    }
    reducing = reduced != bytes;
    return true;
  };
  for (Waiter waiter(*this);
       reducing || !own_copies_.empty() || !all_ended(incoming_) || !all_ended(outgoing_);) {
    bool progress = SendChunks();
    progress |= CopyOwnChunk();
    progress |= reducer != nullptr ? reducing && reduce_chunk() : ReceiveChunks();
    waiter.After(progress);
  }
  Flush();
  outgoing_.clear();
  incoming_.clear();
}

void HostEngine::Flush() {
  Waiter waiter(*this);
  for (const Flow& flow : outgoing_) {
    while (!transport_->Flushed(flow.peer)) waiter.After(false);
  }
}

bool HostEngine::SendChunks() {
  bool progress = false;
  ++passes_;
  for (Flow& flow : outgoing_) {
    if (flow.ended() || std::exchange(turn_[flow.peer], passes_) == passes_) continue;
    const uint64_t size = std::min<uint64_t>(chunk_, flow.header.bytes - flow.done);
    if (staging_ != nullptr) staging_->AwaitInput(flow.data + flow.done, size);
    if (!transport_->Send(flow.peer, flow.header, flow.data + flow.done, size)) continue;
    flow.done += size;
    progress = flow.started = true;
  }
  return progress;
}

bool HostEngine::ReceiveChunks() {
  bool progress = false;
  ++passes_;
  for (size_t i = 0; i < incoming_.size(); ++i) {
    Flow& flow = incoming_[i];
    if (flow.ended() || std::exchange(turn_[flow.peer], passes_) == passes_) continue;
    const uint64_t size = std::min<uint64_t>(chunk_, flow.header.bytes - flow.done);
    const Header* message = Expect(flow);
    if (message == nullptr || (in_place_ && outgoing_[i].done < flow.done + size)) continue;
    if (size != 0)
      std::memcpy(flow.data + flow.done, transport_->Payload(flow.peer, *message), size);
    transport_->Drop(flow.peer);
    if (staging_ != nullptr) staging_->NoteOutput(flow.data + flow.done, size);
    flow.done += size;
    progress = flow.started = true;
  }
  return progress;
}

// A chunk at a time, while the cache still holds what was just sent.
bool HostEngine::CopyOwnChunk() {
  if (own_copies_.empty()) return false;
  auto& [to, from, left] = own_copies_.back();
  const uint64_t size = std::min<uint64_t>(chunk_, left);
  if (staging_ != nullptr) staging_->AwaitInput(from, size);
  if (size != 0) std::memmove(to, from, size);
  if (staging_ != nullptr) staging_->NoteOutput(to, size);
  to += size;
  from += size;
  left -= size;
  if (left == 0) own_copies_.pop_back();
  return true;
}

const Header* HostEngine::Expect(const Flow& flow) {
  const Header* theirs = transport_->Peek(flow.peer);
  if (theirs != nullptr && !theirs->Matches(flow.header)) [[unlikely]] {
    const Header kept = *theirs;
    // The others must see this rank's side too, before it leaves.
    const Deadline moment(1'000'000'000);
    const auto told = [&](const Flow& out) { return out.started && transport_->Flushed(out.peer); };
    for (Backoff backoff; !std::ranges::all_of(outgoing_, told) && !moment.Expired();
         backoff.Pause())
      SendChunks();
    FailMismatch(flow, kept);
  }
  return theirs;
}

void HostEngine::FailMismatch(const Flow& flow, const Header& theirs) const {
  const Header& ours = flow.header;
  const auto differ = [&](const char* what, const std::string& mine, const std::string& other) {
    if (mine == other) return;
    Fail(POLYDEV_INVALID_ARGUMENT, "the ranks disagree ",
         ours.kind() == POLYDEV_SEND ? "in a receive after" : "in", " collective ", sequence_,
         ": the ", what, " is ", mine, " on ", members_.Name(members_.rank), " but ", other, " on ",
         members_.Name(flow.peer));
  };
  const auto root = [&](const Header& header) {
    return header.root() < members_.size() ? Concat(members_.ranks[header.root()]) : "unknown";
  };
  differ("operation",
         KindName(ours.kind() == POLYDEV_SEND && theirs.kind() != POLYDEV_SEND
                      ? uint32_t{POLYDEV_RECEIVE}
                      : ours.kind()),
         KindName(theirs.kind()));
  differ("type", TypeName(ours.type()), TypeName(theirs.type()));
  differ("count", Concat(ours.count), Concat(theirs.count));
  differ("reduction", ReductionName(ours.reduction()), ReductionName(theirs.reduction()));
  if (ours.kind() == POLYDEV_ALL_TO_ALL)
    differ("count", Concat(ours.root()), Concat(theirs.root()));
  differ("root", root(ours), root(theirs));
  Fail(POLYDEV_FAILED, members_.Name(flow.peer), " has sent a message that makes no sense");
}

std::vector<uint32_t> HostEngine::Awaited() {
  std::vector<uint32_t> peers;
  for (const Flow& flow : incoming_) {
    if (!flow.ended() && transport_->Peek(flow.peer) == nullptr) peers.push_back(flow.peer);
  }
  std::ranges::sort(peers);
  peers.erase(std::ranges::unique(peers).begin(), peers.end());
  return peers;
}

void HostEngine::CheckPeers(const Deadline& deadline) {
  health_.Require();
  std::vector<std::optional<std::string>> gone(members_.size());
  for (uint32_t peer = 0; peer < gone.size(); ++peer) {
    if (peer != members_.rank) gone[peer] = transport_->WhyGone(peer);
  }
  // Asked afterwards, since a peer's last messages come before its end. One that has come is still
  // to be checked, and may say more.
  if (SendChunks()) return;
  for (const Flow& flow : incoming_) {
    if (!flow.started && std::ranges::count(incoming_, flow.peer, &Flow::peer) == 1) Expect(flow);
  }
  std::vector<uint32_t> silent = Awaited();
  std::vector<uint32_t> stuck = silent;
  for (const Flow& flow : outgoing_) {
    if ((!flow.ended() || !transport_->Flushed(flow.peer)) &&
        std::ranges::count(stuck, flow.peer) == 0)
      stuck.push_back(flow.peer);
  }
  const auto where = [&] {
    const Header& header = (outgoing_.empty() ? incoming_ : outgoing_)[0].header;
    return header.kind() == POLYDEV_SEND
               ? std::string("a send or receive")
               : Concat("collective ", sequence_, " (", KindName(header.kind()), ")");
  };
  if (std::ranges::any_of(stuck, [&](uint32_t peer) { return gone[peer].has_value(); })) {
    // All that have gone, since the awaited one may only have followed another.
    std::vector<std::string> reasons;
    for (uint32_t peer = 0; peer < gone.size() && reasons.size() < 8; ++peer) {
      if (const auto& why = gone[peer]) reasons.push_back(members_.Name(peer) + " " + *why);
    }
    std::erase_if(silent, [&](uint32_t peer) { return gone[peer].has_value(); });
    if (!silent.empty()) reasons.push_back("nothing has come from " + members_.Name(silent));
    Fail(POLYDEV_FAILED, where(), " cannot end: ", Join(reasons, "; "));
  }
  if (stuck.empty() || !deadline.Expired()) return;
  Fail(POLYDEV_TIMED_OUT, where(), " has waited ", deadline.Describe(), " for ",
       members_.Name(silent.empty() ? stuck : silent), " (POLYDEV_TIMEOUT, or the group's own)");
}

}  // namespace polydev::core
