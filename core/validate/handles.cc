#include "core/validate/handles.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <unordered_map>
#include <vector>

#include "core/base/lazy.h"
#include "core/base/settings.h"
#include "core/base/thread_state.h"
#include "core/validate/report.h"

namespace polydev::core {
namespace {

constexpr size_t kQuarantineLength = 100'000;
constexpr size_t kMostLeaksListed = 20;

struct Handle {
  const char* kind;
  std::string description;
  uint64_t serial;
  bool maybe_inherited;  // A forked child may hold references that its parent counted.
  uint64_t references = 0;
};

struct Handles {
  // A forked child starts with no counts, so it cannot judge the handles that it has inherited.
  const bool forked = Generation() != 1;
  Lock lock;                                      // Guards the members below.
  std::unordered_map<const void*, Handle> known;  // Released ones too, until they leave quarantine.
  std::deque<void*> quarantine;
  uint64_t given_out = 0;
};
constinit PerProcess<Handles> all_handles;

// Checks the handle, and adds `change` to its count of references.
void Adjust(const void* address, const char* kind, int change) {
  Handles& handles = all_handles.Get();
  const std::lock_guard guard(handles.lock);
  const auto found = handles.known.find(address);
  const auto shown = [&] {
    return Concat("the ", kind, " handle ", FormatHex(reinterpret_cast<uintptr_t>(address)));
  };
  if (found == handles.known.end()) {
    if (handles.forked) return;
    FailValidation(POLYDEV_INVALID_ARGUMENT, shown(),
                   " was never given out, or was released long ago");
  }
  Handle& handle = found->second;
  if (std::strcmp(handle.kind, kind) != 0) {
    FailValidation(POLYDEV_INVALID_ARGUMENT, shown(), " is of another kind: ", handle.description);
  }
  if (handle.references == 0 && handle.maybe_inherited) return;
  if (handle.references == 0) {
    FailValidation(POLYDEV_INVALID_ARGUMENT, shown(),
                   " is stale: every reference to it has been released. It was ",
                   handle.description);
  }
  handle.references += change;
}

// A library's destructor runs after the program's static objects have released what they hold.
[[gnu::destructor]] void ReportLeaks() {
  if (!Validating()) return;
  try {
    Handles& handles = all_handles.Get();
    const std::lock_guard guard(handles.lock);
    std::vector<const Handle*> leaked;
    for (const auto& [address, handle] : handles.known) {
      if (handle.references != 0) leaked.push_back(&handle);
    }
    if (leaked.empty()) return;
    std::ranges::sort(leaked, {}, &Handle::serial);
    std::string list;
    for (size_t i = 0; i < std::min(leaked.size(), kMostLeaksListed); ++i)
      list += "\n  " + leaked[i]->description;
    if (leaked.size() > kMostLeaksListed)
      list += Concat("\n  and ", leaked.size() - kMostLeaksListed, " more");
    Log(POLYDEV_LOG_ERROR, "validation: ", Count(leaked.size(), "handle"),
        " leaked, never released before exit:", list);
  } catch (const std::bad_alloc&) {
    LogCurrentError("listing leaks");
  }
}

}  // namespace

void NoteHandleGivenOut(const void* handle, const char* kind, std::string description, bool fresh) {
  const ThreadState& thread = ThisThread();
  if (const char* call = thread.call.load()) description += Concat(", from ", call);
  description += DescribeRange(thread);
  Handles& handles = all_handles.Get();
  const std::lock_guard guard(handles.lock);
  Handle made = {kind, std::move(description), ++handles.given_out, !fresh && handles.forked};
  ++handles.known.try_emplace(handle, std::move(made)).first->second.references;
}

void CheckHandle(const void* handle, const char* kind) { Adjust(handle, kind, 0); }
void NoteHandleRetained(const void* handle, const char* kind) { Adjust(handle, kind, 1); }
void NoteHandleReleased(const void* handle, const char* kind) { Adjust(handle, kind, -1); }

void* Quarantined::operator new(size_t size) { return ::operator new(size); }

void Quarantined::operator delete(void* memory) noexcept {
  if (Validating()) {
    try {
      Handles& handles = all_handles.Get();
      const std::lock_guard guard(handles.lock);
      handles.quarantine.push_back(memory);
      if (handles.quarantine.size() <= kQuarantineLength) return;
      memory = handles.quarantine.front();
      handles.quarantine.pop_front();
      handles.known.erase(memory);
    } catch (const std::bad_alloc&) {
      return;  // Leak the memory: a new object at this address would inherit the old entry.
    }
  }
  ::operator delete(memory);
}

}  // namespace polydev::core
