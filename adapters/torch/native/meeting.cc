#include "meeting.h"

#include "wait.h"

namespace polydev::for_torch {
namespace {

std::string PrefixOf(const Meeting& meeting) {
  if (meeting.pair) return c10::str(meeting.pair->from, ">", meeting.pair->to, "/");
  return meeting.device.is_cpu() ? "host/" : "device/";
}

std::string WaitingKey(const Meeting& meeting, int rank) {
  return c10::str(PrefixOf(meeting), "waiting/", rank);
}

std::string LeavingKey(int rank) { return c10::str("leaving/", rank); }

// PyTorch's store, as the core wants one.
struct StoreClient {
  const Meeting& meeting;
  const std::atomic<bool>& cancelled;
  std::exception_ptr failure;  // No exception may pass through the core.

  static polydev_status Set(void* data, const char* key, const void* value, uint64_t size) {
    auto& self = *static_cast<StoreClient*>(data);
    try {
      const auto* bytes = static_cast<const uint8_t*>(value);
      self.store().set(PrefixOf(self.meeting) + key, std::vector(bytes, bytes + size));
      return POLYDEV_OK;
    } catch (const std::exception&) {
      self.failure = std::current_exception();
      return POLYDEV_FAILED;
    }
  }

  // Polls, since a store's client that waits serves no other thread.
  static polydev_status Get(void* data, const char* key, void* value, uint64_t size,
                            uint64_t timeout_ns) {
    auto& self = *static_cast<StoreClient*>(data);
    try {
      const std::string full_key = PrefixOf(self.meeting) + key;
      const auto start = std::chrono::steady_clock::now();
      while (!self.store().check({full_key})) {
        if (self.cancelled) return POLYDEV_INTERRUPTED;
        const Timeout waited = std::chrono::steady_clock::now() - start;
        if (std::cmp_greater_equal(waited.count(), timeout_ns)) return POLYDEV_TIMED_OUT;
        if (waited > std::chrono::milliseconds(100)) self.RequirePeerMayStillSet(full_key);
        std::this_thread::sleep_for(std::min<Timeout>(waited / 4, std::chrono::milliseconds(50)));
      }
      const std::vector<uint8_t> bytes = self.store().get(full_key);
      TORCH_CHECK(bytes.size() == size, "the store's key ", key, " is not this group's");
      std::ranges::copy(bytes, static_cast<uint8_t*>(value));
      return POLYDEV_OK;
    } catch (const std::exception&) {
      self.failure = std::current_exception();
      return POLYDEV_FAILED;
    }
  }

  // Reads the keys in the reverse of the order in which the peer sets them.
  void RequirePeerMayStillSet(const std::string& key) const {
    if (!meeting.pair) return;
    const bool sends = meeting.pair->from == meeting.members.rank;
    const int peer = sends ? meeting.pair->to : meeting.pair->from;
    TORCH_CHECK(!store().check({LeavingKey(peer)}) || store().check({WaitingKey(meeting, peer)}) ||
                    store().check({key}),
                "rank ", peer, " has exited without ", sends ? "receiving" : "sending");
  }

  c10d::Store& store() const { return *meeting.members.store; }
};

}  // namespace

Group Meeting::Join(const std::atomic<bool>& cancelled) const {
  StoreClient client = {*this, cancelled, {}};
  const polydev_store store = {sizeof store, 0, &client, StoreClient::Set, StoreClient::Get};
  auto desc = Sized<polydev_group_desc>();
  desc.device = (device.is_cpu() ? Device("cpu") : DeviceAt(device.index())).get();
  desc.timeout_ns = members.timeout.count();
  desc.rank = pair ? static_cast<int>(members.rank == pair->to) : members.rank;
  desc.rank_count = pair ? 2 : members.size;
  desc.store = &store;
  const InterruptGuard guard([&] { return cancelled.load(); });
  try {
    return Group::Create(desc);
  } catch (const Error&) {
    if (client.failure) std::rethrow_exception(client.failure);
    throw;
  }
}

void Meeting::AnnounceWaiting() const { members.store->set(WaitingKey(*this, members.rank), "1"); }
void Meeting::AnnounceLeaving() const { members.store->set(LeavingKey(members.rank), "1"); }

}  // namespace polydev::for_torch
