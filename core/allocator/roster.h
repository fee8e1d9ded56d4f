// One entry for each queue, split into those that need attention and those that do not.
//
// A miss of the cache must look at the other streams' released memory. A process may have thousands
// of streams, so an entry with nothing to look at is put to sleep, and a quick search takes only a
// few of the waking ones, in rotation.
#ifndef POLYDEV_CORE_ALLOCATOR_ROSTER_H_
#define POLYDEV_CORE_ALLOCATOR_ROSTER_H_

#include <cstddef>
#include <iterator>
#include <list>
#include <unordered_map>
#include <utility>
#include "core/allocator/search.h"
#include "core/stream/queue/queue.h"

namespace polydev::core {

// `Entry` has a method `queue()`, and a member `awake` that starts false and belongs to the roster.
// Entries never move in memory.
template <class Entry>
class Roster {
 public:
  size_t size() const { return by_queue_.size(); }

  Entry* Find(const Queue* queue) {
    const auto found = by_queue_.find(queue);
    return found != by_queue_.end() ? &*found->second : nullptr;
  }

  // Adds a sleeping entry for a queue that has none.
  template <class... Args>
  Entry& Add(Args&&... args) {
    std::list<Entry> one;
    Entry& entry = one.emplace_back(std::forward<Args>(args)...);
    by_queue_.emplace(entry.queue(), one.begin());
    asleep_.splice(asleep_.end(), one);
    return entry;
  }

  // Puts `entry` first in line for the next search.
  [[gnu::noinline]] void Wake(Entry& entry) noexcept {
    awake_.splice(awake_.begin(), entry.awake ? awake_ : asleep_,
                  by_queue_.find(entry.queue())->second);
    entry.awake = true;
  }

  template <class Visit>
  void ForEach(const Visit& visit) {
    for (Entry& entry : awake_) visit(entry);
    for (Entry& entry : asleep_) visit(entry);
  }

  // Visits the waking entries that are next in line, and leaves them there.
  template <class Visit>
  void ForEachAwake(Search search, const Visit& visit) {
    uint32_t left = Bound(search, kMostPerSearch);
    for (auto entry = awake_.begin(); entry != awake_.end() && left-- != 0; ++entry) visit(*entry);
  }

  // Visits the same entries and sends them to the back of the line, or to sleep if `visit` returns
  // false. `visit` must wake no entry.
  template <class Visit>
  void Rotate(Search search, const Visit& visit) {
    for (size_t left = std::min<size_t>(awake_.size(), Bound(search, kMostPerSearch)); left != 0;
         --left) {
      Entry& entry = awake_.front();
      entry.awake = visit(entry);
      std::list<Entry>& line = entry.awake ? awake_ : asleep_;
      line.splice(line.end(), awake_, awake_.begin());
    }
  }

  // Removes the entries that `obsolete` names. Among many entries, a quick search does so only when
  // their number has doubled.
  template <class Obsolete>
  void Sweep(Search search, const Obsolete& obsolete) {
    if (size() > Bound(search, kMostPerSearch) && size() < 2 * size_after_sweep_) return;
    const auto forget = [&](const Entry& entry) {
      return obsolete(entry) && by_queue_.erase(entry.queue()) != 0;
    };
    awake_.remove_if(forget);
    asleep_.remove_if(forget);
    size_after_sweep_ = size();
  }

 private:
  static constexpr uint32_t kMostPerSearch = 32;

  std::list<Entry> awake_;
  std::list<Entry> asleep_;
  std::unordered_map<const Queue*, typename std::list<Entry>::iterator> by_queue_;
  size_t size_after_sweep_ = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_ROSTER_H_
