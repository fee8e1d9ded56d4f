#include "core/collective/exchange.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>
#include "core/collective/bypass_cache.h"
#include "core/collective/staging.h"

namespace polydev::core {
namespace {

using namespace std::chrono_literals;

void Relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  __asm__ volatile("yield");
#endif
}

}  // namespace

// Paces a loop that polls the peers. It spins for about as long as a message takes, then yields to
// the ranks that may share this core, and then sleeps and looks for the cause of the delay.
class Exchange::Waiter {
 public:
  explicit Waiter(Exchange& exchange) : exchange_(exchange) {}

  void After(bool progress) {
    if (progress) {
      spins_ = 0;
    } else if (++spins_ >= kSpins) {
      Pause();
    } else {
      Relax();
    }
  }

 private:
  static constexpr uint64_t kSpins = 250;

  [[gnu::noinline]] void Pause() {
    if (spins_ == kSpins || !deadline_) deadline_.emplace(exchange_.context_.timeout_ns);
    const Clock::duration waited = Clock::now() - deadline_->start();
    if (waited < 2ms) {
      std::this_thread::yield();
      return;
    }
    exchange_.CheckPeers(*deadline_);
    std::this_thread::sleep_for(std::min<Clock::duration>(waited / 64, 2ms));
  }

  Exchange& exchange_;
  uint64_t spins_ = 0;
  std::optional<Deadline> deadline_;
};

Exchange::Exchange(const Membership& members, const Health& health, Transport& transport)
    : members_(members),
      health_(health),
      transport_(transport),
      chunk_(transport.chunk()),
      outgoing_(members.size()),
      incoming_(members.size()),
      inputs_(members.size()),
      why_gone_(members.size()) {
  silent_.reserve(members.size());
  full_.reserve(members.size());
}

void Exchange::AddOwnCopy(std::byte* to, const std::byte* from, uint64_t size) {
  if (size != 0 && to != from) own_copies_.emplace_back(to, from, size);
}

void Exchange::Move() {
  for (Waiter waiter(*this); !outgoing_.ended() || !incoming_.ended() || !own_copies_.empty();) {
    bool progress = SendChunks();
    progress |= CopyOwnChunk();
    progress |= ReceiveChunks();
    waiter.After(progress);
  }
  Finish();
}

void Exchange::Reduce(const Reduction& reduction) {
  uint64_t done = 0;
  const auto reducing = [&] { return done != reduction.bytes || !incoming_.ended(); };
  for (Waiter waiter(*this); reducing() || !outgoing_.ended();) {
    bool progress = SendChunks();
    progress |= reducing() && ReduceChunk(reduction, done);
    waiter.After(progress);
  }
  Finish();
}

void Exchange::Finish() {
  Waiter waiter(*this);
  for (const Flow& flow : outgoing_) {
    while (!transport_.Flushed(flow.peer)) waiter.After(false);
  }
  outgoing_.Clear();
  incoming_.Clear();
}

bool Exchange::SendChunks() {
  if (outgoing_.ended()) return false;
  bool progress = false;
  for (Flow& flow : outgoing_) {
    if (flow.ended()) continue;
    const uint64_t size = std::min(chunk_, flow.header.bytes - flow.done);
    const std::byte* data = flow.data + flow.done;
    if (context_.staging != nullptr) context_.staging->AwaitInput(data, size);
    if (!transport_.Send(flow.peer, flow.header, data, size)) continue;
    outgoing_.Advance(flow, size);
    progress = true;
  }
  return progress;
}

void Exchange::Deliver(std::byte* to, const std::byte* from, uint64_t size) const {
  if (size == 0) return;
  if (context_.bypass_cache) {
    CopyBypassingCache(to, from, size);
    FlushBypassedStores();
  } else {
    std::memmove(to, from, size);  // A rank's send to itself may overlap its receive.
  }
  if (context_.staging != nullptr) context_.staging->NoteOutput(to, size);
}

bool Exchange::ReceiveChunks() {
  bool progress = false;
  for (size_t i = 0; i < incoming_.size(); ++i) {
    Flow& flow = incoming_[i];
    const Header* message = flow.ended() ? nullptr : Expect(flow);
    if (message == nullptr) continue;
    const uint64_t size = std::min(chunk_, flow.header.bytes - flow.done);
    if (context_.in_place && outgoing_[i].done < flow.done + size) continue;
    Deliver(flow.data + flow.done, transport_.Payload(flow.peer, *message), size);
    transport_.Drop(flow.peer);
    incoming_.Advance(flow, size);
    progress = true;
  }
  return progress;
}

// One chunk at a time, because the cache still holds the chunk that has just been sent.
bool Exchange::CopyOwnChunk() {
  if (own_copies_.empty()) return false;
  auto& [to, from, left] = own_copies_.back();
  const uint64_t size = std::min(chunk_, left);
  if (context_.staging != nullptr) context_.staging->AwaitInput(from, size);
  Deliver(to, from, size);
  to += size;
  from += size;
  left -= size;
  if (left == 0) own_copies_.pop_back();
  return true;
}

// In small pieces, so that one piece's stores drain to memory while the next piece is computed.
void Exchange::ReduceBypassingCache(const Reduction& reduction, std::byte* result, uint64_t size) {
  alignas(64) std::array<std::byte, 1024> piece;
  for (uint64_t done = 0; done < size; done += piece.size()) {
    const uint64_t bytes = std::min<uint64_t>(piece.size(), size - done);
    reduction.reducer(piece.data(), inputs_, bytes / reduction.width);
    CopyBypassingCache(result + done, piece.data(), bytes);
    for (const std::byte*& input : inputs_) input += bytes;
  }
  FlushBypassedStores();
}

bool Exchange::ReduceChunk(const Reduction& reduction, uint64_t& done) {
  const uint64_t size = std::min(chunk_, reduction.bytes - done);
  bool ready = true;
  for (const Flow& flow : incoming_) {
    const Header* message = Expect(flow);
    ready &= message != nullptr;
    if (message != nullptr) inputs_[flow.peer] = transport_.Payload(flow.peer, *message);
  }
  const auto is_unsent = [&](const Flow& flow) { return flow.done < done + size; };
  if (!ready || (context_.in_place && std::ranges::any_of(outgoing_, is_unsent))) return false;
  const std::byte* own = inputs_[members_.rank] = reduction.own + done;
  std::byte* result = reduction.result + done;
  if (context_.staging != nullptr) context_.staging->AwaitInput(own, size);
  if (context_.bypass_cache) {
    ReduceBypassingCache(reduction, result, size);
  } else {
    reduction.reducer(result, inputs_, size / reduction.width);
  }
  if (context_.staging != nullptr) context_.staging->NoteOutput(result, size);
  for (Flow& flow : incoming_) {
    transport_.Drop(flow.peer);
    incoming_.Advance(flow, size);
  }
  done += size;
  return true;
}

}  // namespace polydev::core
