#include "core/collective/rendezvous.h"

#include <array>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include "core/base/environment.h"
#include "core/base/lazy.h"
#include "core/base/settings.h"
#include "core/collective/meeting_point.h"
#include "core/place/launcher.h"

namespace polydev::core {
namespace {

using namespace std::chrono_literals;

// What a rank sends first. `magic` changes with the protocol.
struct Greeting {
  std::array<char, 8> magic = {'p', 'o', 'l', 'y', 'd', 'e', 'v', '1'};
  uint64_t job;
  uint32_t size;
  uint32_t rank;
};

// What rank 0 sends ahead of each result. POLYDEV_NOT_READY turns another job's rank away. The text
// is the error's, or in the verdict that admits the ranks, the address of rank 0's host.
struct Verdict {
  polydev_status status = POLYDEV_OK;
  std::array<char, 252> text{};
};

template <class Value>
std::span<std::byte> BytesOf(Value& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

// A bootstrap in which every rank has one connection, to rank 0. Rank 0 collects the ranks' bytes
// and sends all of them back. It also judges every failure, so that all ranks get the same error.
class Star final : public Bootstrap {
 public:
  // Rank 0 calls `listen` for its listening sockets, and closes them once all ranks have joined.
  Star(Membership of, const Endpoint& endpoint, std::string_view job,
       const std::function<std::vector<Descriptor>(const Deadline&)>& listen)
      : Bootstrap(std::move(of)), sockets_(members().size()), job_(Hash(job)) {
    const Deadline deadline(members().timeout_ns);
    if (members().rank != 0) {
      Join(endpoint, deadline);
      return;
    }
    Telling([&] { Admit(listen(deadline), deadline); });
    FindAddress("");
    Verdict admitted;
    address_.copy(admitted.text.data(), admitted.text.size() - 1);
    Tell(admitted, {});
  }

  std::string address() const override { return address_; }

  void AllGather(std::span<const std::byte> mine, std::byte* all) override {
    const std::span whole(all, members().size() * mine.size());
    if (members().rank != 0) {
      const Deadline deadline = Patient();
      WriteAll(sockets_[0], mine, deadline);  // If rank 0 has gone, its verdict says why.
      Verdict verdict;
      Require(ReadAll(sockets_[0], BytesOf(verdict), deadline), 0, deadline);
      Obey(verdict);
      Require(ReadAll(sockets_[0], whole, deadline), 0, deadline);
      return;
    }
    std::ranges::copy(mine, all);
    Telling([&] {
      const Deadline deadline(members().timeout_ns);
      for (uint32_t rank = 1; rank < members().size(); ++rank)
        Require(ReadAll(sockets_[rank], whole.subspan(rank * mine.size(), mine.size()), deadline),
                rank, deadline);
    });
    Tell({}, whole);
  }

 private:
  // A connection that has not finished its greeting, and so may be a stranger's.
  struct Visitor {
    Descriptor socket;
    Greeting greeting{};
    size_t received = 0;
  };

  // Returns a deadline later than rank 0's, so that rank 0's verdict on a timeout still arrives.
  Deadline Patient() const {
    return Deadline(std::max(members().timeout_ns, members().timeout_ns + 2'000'000'000));
  }

  void Require(polydev_status status, uint32_t rank, const Deadline& deadline) const {
    if (status == POLYDEV_TIMED_OUT)
      Fail(status, members().Name(rank), " did not answer within ", deadline.Describe(),
           " while the group was made");
    if (status != POLYDEV_OK)
      Fail(POLYDEV_FAILED, members().Name(rank), " has died or left while the group was made");
  }

  static void Obey(Verdict verdict) {
    verdict.text.back() = '\0';
    if (verdict.status != POLYDEV_OK)
      Fail(IsErrorCode(verdict.status) ? verdict.status : POLYDEV_FAILED, verdict.text.data());
  }

  void Tell(Verdict verdict, std::span<const std::byte> result) const {
    const Deadline deadline(members().timeout_ns);
    for (const Descriptor& socket : sockets_) {
      if (socket && WriteAll(socket, BytesOf(verdict), deadline) == POLYDEV_OK)
        WriteAll(socket, result, deadline);
    }
  }

  // Runs a step on rank 0. If the step throws, every connected rank is sent the error.
  template <class Step>
  void Telling(const Step& step) {
    try {
      step();
    } catch (const Error& error) {
      Verdict verdict = {error.status()};
      std::string_view(error.what()).copy(verdict.text.data(), verdict.text.size() - 1);
      Tell(verdict, {});
      throw;
    }
  }

  // Checks a visitor's complete greeting. Returns true if the visitor has joined as a rank.
  bool Examine(Visitor& visitor) {
    const Greeting& greeting = visitor.greeting;
    if (greeting.magic != Greeting().magic) return false;
    if (greeting.job != job_) {
      Verdict verdict = {POLYDEV_NOT_READY};
      WriteAll(visitor.socket, BytesOf(verdict), Deadline(0));
      return false;
    }
    const bool fits = greeting.size == members().size() && greeting.rank < greeting.size;
    if (fits && greeting.rank != 0 && !sockets_[greeting.rank]) {
      sockets_[greeting.rank] = std::move(visitor.socket);
      return true;
    }
    sockets_.push_back(std::move(visitor.socket));
    if (fits)
      Fail(POLYDEV_INVALID_ARGUMENT, "two processes say that they are rank ", greeting.rank);
    Fail(POLYDEV_INVALID_ARGUMENT, "rank ", greeting.rank, " says that there are ", greeting.size,
         " ranks, and rank 0 that there are ", members().size());
  }

  void Admit(const std::vector<Descriptor>& listeners, const Deadline& deadline) {
    std::list<Visitor> visitors;
    uint32_t present = 1;
    for (Backoff backoff; present < members().size(); backoff.Pause()) {
      for (const Descriptor& listener : listeners) {
        for (int i = 0; i < 64; ++i) {
          Descriptor socket = TryAccept(listener);
          if (!socket) break;
          visitors.push_back({std::move(socket)});
        }
      }
      visitors.remove_if([&](Visitor& visitor) {
        const std::optional<size_t> count =
            ReadSome(visitor.socket, BytesOf(visitor.greeting).subspan(visitor.received));
        visitor.received += count.value_or(0);
        if (visitor.received < sizeof(Greeting)) return !count;
        present += Examine(visitor) ? 1 : 0;
        return true;
      });
      while (visitors.size() > 128)
        visitors.pop_front();  // Silent strangers. A rank would try again.
      if (present == members().size() || !deadline.Expired()) continue;
      std::vector<uint32_t> absent;
      for (uint32_t rank = 1; rank < members().size(); ++rank) {
        if (!sockets_[rank]) absent.push_back(rank);
      }
      Fail(POLYDEV_TIMED_OUT, members().Name(absent), " did not join within ", deadline.Describe());
    }
  }

  // Takes as this host's address the one that its connections use. But ranks on rank 0's host may
  // have met over loopback, and then take the address at which other hosts have reached rank 0.
  void FindAddress(const std::string& told_by_rank_0) {
    for (const Descriptor& socket : sockets_) {
      if (socket && IsLoopback(address_)) address_ = OwnEnd(socket).host;
    }
    if (IsLoopback(address_) && IsNumericAddress(told_by_rank_0)) address_ = told_by_rank_0;
  }

  void Join(const Endpoint& endpoint, const Deadline& deadline) {
    Dialler dialler(endpoint);
    bool turned_away = false;
    for (int tries = 1;; ++tries) {
      Greeting greeting = {.job = job_, .size = members().size(), .rank = members().rank};
      Verdict verdict;
      sockets_[0] = dialler.TryOnce(deadline);
      if (sockets_[0] && WriteAll(sockets_[0], BytesOf(greeting), deadline) == POLYDEV_OK &&
          ReadAll(sockets_[0], BytesOf(verdict), Patient()) == POLYDEV_OK) {
        if (verdict.status != POLYDEV_NOT_READY) {
          Obey(verdict);
          verdict.text.back() = '\0';
          return FindAddress(verdict.text.data());
        }
        turned_away = true;
      }
      if (deadline.Expired()) {
        Fail(POLYDEV_TIMED_OUT, "rank 0 did not join within ", deadline.Describe(), ", at ",
             dialler.Describe(),
             turned_away ? "; another job's rank 0 is there, so compare POLYDEV_JOB" : "");
      }
      std::this_thread::sleep_for(std::min(tries * 1ms, 100ms));
    }
  }

  std::vector<Descriptor> sockets_;  // By rank.
  const uint64_t job_;
  std::string address_ = "127.0.0.1";
};

struct Pending {
  Lock lock;
  std::map<std::string, std::vector<Descriptor>, std::less<>> listeners;  // By unused id.
  std::atomic<uint32_t> worlds = 0;  // How many groups the launcher's ranks have made.
};
constinit PerProcess<Pending> pending;

}  // namespace

std::unique_ptr<Bootstrap> MeetByLauncher(uint64_t timeout_ns) {
  const Launch launch = DetectLaunch().value_or(Launch());
  Membership members = WholeWorld(launch.rank, launch.world_size, timeout_ns);
  if (launch.world_size == 1) return BootstrapByStore(std::move(members), nullptr);
  const std::optional<std::string> master = Variable("POLYDEV_MASTER");
  if (!master && launch.several_hosts) {
    Fail(POLYDEV_UNAVAILABLE, launch.launcher,
         " has started ranks on several hosts; set POLYDEV_MASTER to HOST:PORT of rank 0, with a "
         "port that the launcher does not use");
  }
  const std::string job = Concat(launch.job, "#", pending.Get().worlds.load());
  const std::optional<Endpoint> endpoint =
      master ? Endpoint::Parse(*master) : Endpoint{"", FormatHex(Hash(job))};
  if (!endpoint)
    FailMalformed("POLYDEV_MASTER", master.value_or(""), "HOST:PORT, such as node1:29400");
  // Unless the count of local ranks is given, a job that names a master may have other hosts.
  const Callers callers = !launch.several_hosts && Variable("POLYDEV_LOCAL_SIZE")
                              ? Callers::kOnThisHost
                              : Callers::kOnAnyHost;
  auto star = std::make_unique<Star>(
      std::move(members), *endpoint, job,
      [&](const Deadline& deadline) { return ListenAt(*endpoint, callers, deadline); });
  ++pending.Get().worlds;
  return star;
}

// An id is "polydev@NONCE@", and across hosts HOST:PORT after that.
std::string NewGroupId(const char* host) {
  std::string id = Concat("polydev@", FormatHex(RandomNumber()), "@");
  if (host == nullptr) return id;
  if (*host == '\0' || id.size() + std::strlen(host) + sizeof ":65535" > POLYDEV_GROUP_ID_SIZE)
    Fail(POLYDEV_INVALID_ARGUMENT, "the host ", Quote(host), " is empty or too long");
  std::vector<Descriptor> listeners =
      ListenAt({host, "0"}, Callers::kOnAnyHost, Deadline(GetSettings().timeout_ns));
  id += Concat(host, ":", OwnEnd(listeners.front()).port);
  const std::lock_guard guard(pending.Get().lock);
  pending.Get().listeners[id] = std::move(listeners);
  return id;
}

std::unique_ptr<Bootstrap> MeetById(Membership members, std::string_view id) {
  const std::vector<std::string_view> parts = Split(id, '@');
  std::optional<Endpoint> endpoint;
  if (parts.size() == 3 && parts[0] == "polydev")
    endpoint = parts[2].empty() ? Endpoint{"", std::string(parts[1])} : Endpoint::Parse(parts[2]);
  if (!endpoint)
    Fail(POLYDEV_INVALID_ARGUMENT, Quote(id), " is no id that polydev_group_new_id gave");
  return std::make_unique<Star>(std::move(members), *endpoint, id, [&](const Deadline& deadline) {
    if (endpoint->host.empty()) return ListenAt(*endpoint, Callers::kOnThisHost, deadline);
    const std::lock_guard guard(pending.Get().lock);
    auto node = pending.Get().listeners.extract(std::string(id));
    if (!node)
      Fail(POLYDEV_INVALID_ARGUMENT,
           "rank 0 must be the process that made the id, and an id serves one group");
    return std::move(node.mapped());
  });
}

}  // namespace polydev::core
