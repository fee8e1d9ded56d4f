#include "core/base/thread_state.h"

#include <pthread.h>

#include "core/base/process.h"
#include "core/base/text.h"

namespace polydev::core {
namespace {

// Slots are reused and never freed, so the list can be walked without a lock.
struct Slot {
  ThreadState state;
  std::atomic<bool> taken = true;
  Slot* next = nullptr;
};
constinit std::atomic<Slot*> slots = nullptr;

// A key, since unlike a thread_local's its destructor does not run inside exit().
pthread_key_t slot_key;
bool has_slot_key = false;

void OnThreadEnd(void* pointer) {
  Slot& slot = *static_cast<Slot*>(pointer);
  {
    const CallScope scope(slot.state, "the end of a thread");
    if (Exiting()) return;
    slot.state.current_streams.clear();
    slot.state.holding_queues.clear();
  }
  slot.state.last_error.clear();
  slot.state.hook_report.reset();
  slot.state.current_device = nullptr;
  slot.state.finishes_at_exit = false;
  slot.state.range_depth = 0;
  slot.state.range_names.clear();
  thread_internal::state = nullptr;
  slot.taken.store(false);
}

[[gnu::constructor]] void CreateKey() {
  has_slot_key = pthread_key_create(&slot_key, OnThreadEnd) == 0;
}

Slot& TakeSlot() {
  for (Slot* slot = slots.load(); slot != nullptr; slot = slot->next) {
    if (!slot->taken.load() && !slot->taken.exchange(true)) return *slot;
  }
  auto* slot = new Slot{.next = slots.load()};
  while (!slots.compare_exchange_weak(slot->next, slot)) {
  }
  return *slot;
}

}  // namespace

ThreadState& thread_internal::CreateState() {
  WatchForExitOnThisThread();
  Slot& slot = TakeSlot();
  if (has_slot_key) pthread_setspecific(slot_key, &slot);
  state = &slot.state;
  return slot.state;
}

std::string DescribeRange(const ThreadState& thread) {
  return thread.range_names.empty() ? "" : " in the range " + Quote(thread.range_names.back());
}

bool OtherThreadsInCalls() {
  for (const Slot* slot = slots.load(); slot != nullptr; slot = slot->next) {
    if (&slot->state != thread_internal::state && slot->state.call.load() != nullptr) return true;
  }
  return false;
}

void ForgetOtherThreads() {
  // Their slots stay taken: the fork may have caught them half written.
  for (Slot* slot = slots.load(); slot != nullptr; slot = slot->next) {
    if (&slot->state != thread_internal::state) slot->state.call.store(nullptr);
  }
}

}  // namespace polydev::core
