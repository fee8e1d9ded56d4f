#include "core/collective/create.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include "core/base/thread_state.h"
#include "core/place/place_set.h"
#include "core/registry/registry.h"

namespace polydev::core {
namespace {

constexpr uint32_t kNoCallersMessage = 0xff;  // As a reduction, which a send has none of.

// Sends and receives among the members only, so that the parent's other ranks need not call.
class ParentBootstrap final : public Bootstrap {
 public:
  ParentBootstrap(Membership members, Group& parent, std::vector<uint32_t> positions)
      : Bootstrap(std::move(members)), parent_(parent), positions_(std::move(positions)) {}

  std::string address() const override { return parent_.address(); }

  void AllGather(std::span<const std::byte> mine, std::byte* all) override {
    std::vector<Collective> operations;
    for (size_t i = 0; i < positions_.size(); ++i) {
      const Collective common = {
          .width = 1, .reduction = kNoCallersMessage, .peer = positions_[i], .count = mine.size()};
      operations.push_back(common);
      operations.back().kind = POLYDEV_SEND;
      operations.back().input = {nullptr, reinterpret_cast<uint64_t>(mine.data()), mine.size()};
      operations.push_back(common);
      operations.back().kind = POLYDEV_RECEIVE;
      operations.back().output = {nullptr, reinterpret_cast<uint64_t>(all + i * mine.size()),
                                  mine.size()};
    }
    try {
      parent_.RunOnHost(operations, members().timeout_ns);
    } catch (const Error& error) {
      Fail(error.status(),
           "the members cannot meet through their parent, which has failed too: ", error.what());
    }
  }

 private:
  Group& parent_;
  const std::vector<uint32_t> positions_;  // In the parent.
};

// For the threads that make a group inside one process.
struct LocalStore {
  static polydev_status Set(void* data, const char* key, const void* value, uint64_t size) {
    auto& self = *static_cast<LocalStore*>(data);
    const std::lock_guard guard(self.mutex);
    self.values[key].assign(static_cast<const char*>(value), size);
    self.changed.notify_all();
    return POLYDEV_OK;
  }

  static polydev_status Get(void* data, const char* key, void* value, uint64_t size,
                            uint64_t /*timeout_ns*/) {
    auto& self = *static_cast<LocalStore*>(data);
    std::unique_lock lock(self.mutex);
    self.changed.wait(lock, [&] { return self.failure || self.values.contains(key); });
    return self.values.contains(key) &&
                   self.values[key].copy(static_cast<char*>(value), size) == size
               ? POLYDEV_OK
               : POLYDEV_FAILED;
  }

  void Fail(const Error& error) {
    const std::lock_guard guard(mutex);
    if (!failure) failure = error;
    changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::string, std::string> values;
  std::optional<Error> failure;
};

// Paddle prints a set's type in the plural.
std::string Singular(const std::string& type) {
  if (!type.ends_with('s') || Registry::Get().Named(type) != nullptr) return type;
  return type.substr(0, type.size() - 1);
}

}  // namespace

Ref<Group> CreateSubgroup(Group& parent, Device& device, std::span<const uint32_t> ranks,
                          uint64_t timeout_ns) {
  parent.RequireUsable();
  const Membership& all = parent.members();
  std::vector<uint32_t> positions;
  std::vector<bool> listed(all.size());
  for (const uint32_t rank : ranks) {
    positions.push_back(all.PositionOf(rank));
    if (positions.back() == all.size())
      Fail(POLYDEV_INVALID_ARGUMENT, "the global rank ", rank, " is not in the parent");
    if (listed[positions.back()])
      Fail(POLYDEV_INVALID_ARGUMENT, "the rank ", rank, " is listed twice");
    listed[positions.back()] = true;
  }
  const auto own =
      static_cast<uint32_t>(std::ranges::find(positions, all.rank) - positions.begin());
  if (own == positions.size())
    Fail(POLYDEV_INVALID_ARGUMENT, "this is ", all.Name(all.rank),
         ", which is not listed; only the members make a group");
  if (parent.host() == nullptr)
    Fail(POLYDEV_UNSUPPORTED,
         "a subgroup across hosts needs libpolydev_gloo.so; make it from an id instead");

  // The members meet through the parent, so this takes a turn among the parent's operations.
  std::optional<HostTurn> turn;
  const Deadline deadline(all.timeout_ns);
  for (Backoff backoff; !turn.emplace(parent.sequencer()).taken(); backoff.Pause()) {
    parent.RequireUsable();
    if (deadline.Expired())
      Fail(POLYDEV_TIMED_OUT, "the parent's earlier operations did not end within ",
           deadline.Describe());
  }
  ParentBootstrap bootstrap({own, {ranks.begin(), ranks.end()}, timeout_ns}, parent,
                            std::move(positions));
  const uint64_t list = Hash({reinterpret_cast<const char*>(ranks.data()), ranks.size_bytes()});
  if (std::ranges::count(bootstrap.Gather(list), list) != std::ssize(ranks)) {
    Fail(POLYDEV_INVALID_ARGUMENT, "the members list other ranks, or in another order");
  }
  return MakeRef<Group>(device, bootstrap);
}

std::vector<Ref<Group>> CreateLocalGroups(std::string_view places, uint32_t capacity,
                                          uint64_t timeout_ns) {
  const PlaceSet set = ParsePlaceSet(places);
  if (set.indexes.size() > capacity)
    Fail(POLYDEV_INVALID_ARGUMENT, "there are ", set.indexes.size(), " places, but room for ",
         capacity);
  std::vector<Device*> devices;
  devices.reserve(set.indexes.size());
  for (const uint32_t index : set.indexes)
    devices.push_back(&Device::For(Select({Singular(set.type), index})));
  const auto size = static_cast<uint32_t>(devices.size());
  std::vector<Ref<Group>> groups(size);
  LocalStore store;
  const polydev_store calls = {sizeof calls, 0, &store, LocalStore::Set, LocalStore::Get};
  const auto join = [&](uint32_t rank) {
    try {
      const CallScope scope(ThisThread(), "polydev_group_create_local");
      groups[rank] = MakeRef<Group>(*devices[rank],
                                    *BootstrapByStore(WholeWorld(rank, size, timeout_ns), &calls));
    } catch (const std::exception&) {
      store.Fail(CurrentError());
    }
  };
  {
    std::vector<std::jthread> threads;
    try {
      for (uint32_t rank = 0; rank < size; ++rank) threads.emplace_back(join, rank);
    } catch (const std::exception&) {
      store.Fail(CurrentError());
    }
  }
  if (store.failure) throw Error(*store.failure);
  return groups;
}

}  // namespace polydev::core
