// Where rank 0 listens, and how ranks wait for its name. Each test has a network, a host's name and
// an /etc/hosts of its own, and asks no name server.
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <filesystem>
#include <thread>
#include "tests/support/product.h"

namespace polydev::test {
namespace {

std::string Script(const std::string& text) {
  const Outcome outcome = Execute({"bash", "-ec", "PATH=$PATH:/usr/sbin:/sbin; " + text});
  EXPECT_EQ(outcome.status, 0) << text << ": " << outcome.err;
  return outcome.out;
}

void Replace(const char* path, const std::string& by) {
  if (mount(by.c_str(), path, nullptr, MS_BIND, nullptr) != 0)
    throw std::runtime_error(std::string("cannot replace ") + path);
}

// Makes this process a host with only a loopback device. Returns the file behind its /etc/hosts.
std::string BecomeHost(const std::string& name, const std::string& hosts) {
  if (unshare(CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWUTS) != 0 ||
      mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      sethostname(name.data(), name.size()) != 0)
    throw std::runtime_error("cannot make the namespaces");
  std::string file = WriteFile(TempFolder() + "/hosts", hosts + "\n");
  Replace("/etc/hosts", file);
  Replace("/etc/nsswitch.conf", WriteFile(file + ".conf", "hosts: files\n"));
  Script("ip link set lo up");
  return file;
}

// Returns false, and says so, on a machine that allows no namespaces.
bool GainPrivileges() {
  if (const Outcome probe = Execute({"unshare", "-rnmu", "true"}); probe.status != 0) {
    std::printf("NOT RUN: this machine allows no network namespaces: %s\n", probe.err.c_str());
    return false;
  }
  const std::string user = std::to_string(geteuid());
  const std::string group = std::to_string(getegid());
  if (unshare(CLONE_NEWUSER) != 0) throw std::runtime_error("cannot make a user namespace");
  WriteFile("/proc/self/setgroups", "deny");
  WriteFile("/proc/self/uid_map", "0 " + user + " 1");
  WriteFile("/proc/self/gid_map", "0 " + group + " 1");
  return true;
}

void BecomeRank(int rank, int ranks, int local_ranks, const std::string& timeout = "30") {
  SetEnv("POLYDEV_RANK", std::to_string(rank));
  SetEnv("POLYDEV_WORLD_SIZE", std::to_string(ranks));
  SetEnv("POLYDEV_LOCAL_SIZE", std::to_string(local_ranks));
  SetEnv("POLYDEV_MASTER", "node0:29400");
  SetEnv("POLYDEV_TIMEOUT", timeout);
  SetEnv("POLYDEV_PLUGIN_PATH", DataPath("backends/gloo/libpolydev_gloo.so"));
}

// Runs `body` in a child. The destructor waits for the child, and expects it to have passed.
class Beside {
 public:
  explicit Beside(const std::function<void()>& body) : id_(fork()) {
    if (id_ != 0) return;
    alarm(60);
    try {
      body();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  Beside(const Beside&) = delete;
  Beside& operator=(const Beside&) = delete;
  ~Beside() {
    int status = -1;
    waitpid(id_, &status, 0);
    EXPECT_EQ(status, 0);
  }

  pid_t id() const { return id_; }

 private:
  const pid_t id_;
};

void ExpectSum(const Group& group) {
  const Buffer buffer = Upload(group.device(), Bytes{1});
  group.Run(Collective(POLYDEV_ALL_REDUCE, buffer, buffer, 1, POLYDEV_UINT8));
  EXPECT_EQ(Download(buffer), Bytes{static_cast<uint8_t>(group.size())});
}

// Interrupts this thread's waits, as Ctrl-C does in Python, once `ready` returns true.
void InterruptWhen(std::function<bool()> ready) {
  static std::function<bool()> condition;
  condition = std::move(ready);
  const polydev_interrupt interrupt = {
      [](void*) -> polydev_status { return condition() ? POLYDEV_FAILED : POLYDEV_OK; }, nullptr};
  Check(Api().set_interrupt(&interrupt, nullptr));
}

// Returns the addresses at which rank 0 listens, sorted, and then what it has logged.
std::string Listeners(const std::string& hosts, int local_ranks = 1) {
  const Outcome outcome = Fork([&] {
    BecomeHost("node0", hosts);
    Script("for n in 1 2 3; do ip address add 10.0.0.$n/32 dev lo; done");
    BecomeRank(0, 2, local_ranks);
    // Rank 0 is past opening its listeners whenever it waits with one open.
    InterruptWhen([] {
      const std::string found = Script("ss -Hltn | awk '{print $4}' | sort | tr '\\n' ' '");
      std::printf("%s", found.c_str());
      return !found.empty();
    });
    ExpectError(POLYDEV_INTERRUPTED, [] { Group::World(); });
  });
  EXPECT_EQ(outcome.status, 0);
  return outcome.out + outcome.err;
}

TEST(RankZero, ListensOnlyAtTheAddressesOfItsName) {
  if (!GainPrivileges()) return;
  EXPECT_EQ(Listeners("10.0.0.2 node0"), "10.0.0.2:29400 ");
  EXPECT_EQ(Listeners("127.0.1.1 node0", /*local_ranks=*/2), "127.0.1.1:29400 ");
}

TEST(RankZero, WarnsIfDebiansLineMakesItListenEverywhere) {
  if (!GainPrivileges()) return;
  ExpectMentions(Listeners("127.0.1.1 node0"),
                 {"0.0.0.0:29400 ", "every interface", "POLYDEV_ADDRESS"});
}

TEST(RankZero, ListensAtTheGivenAddressIfItsNameDoesNotTell) {
  if (!GainPrivileges()) return;
  SetEnv("POLYDEV_ADDRESS", "10.0.0.3");
  EXPECT_EQ(Listeners("127.0.1.1 node0"), "10.0.0.3:29400 127.0.1.1:29400 ");
  EXPECT_EQ(Listeners("10.0.0.9 node0"), "10.0.0.3:29400 ");
}

TEST(TheMastersName, MayAppearOrChangeLate) {
  if (!GainPrivileges()) return;
  for (const std::string before : {"", "10.0.0.9 node0"}) {
    const std::string hosts = BecomeHost("node0", before);
    Script("ip address add 10.0.0.1/32 dev lo");
    const auto join = [](int rank) {
      BecomeRank(rank, 2, 1);
      ExpectSum(Group::World());
    };
    const Beside first([&] { join(0); });
    const Beside second([&] { join(1); });
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    WriteFile(hosts, "10.0.0.1 node0\n");
  }
}

TEST(TheMastersName, IsAwaitedUntilTheTimeoutOrAnInterruptEvenIfTheLookupHangs) {
  if (!GainPrivileges()) return;
  for (const bool hangs : {false, true}) {
    const std::string pipe = BecomeHost("node0", "") + ".pipe";
    ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
    if (hangs) Replace("/etc/hosts", pipe);  // Opening it blocks.
    for (const int rank : {0, 1}) {
      const Beside timed([&] {
        BecomeRank(rank, 2, 1, "0.2");
        ExpectError(POLYDEV_TIMED_OUT, [] { Group::World(); }, {"cannot resolve 'node0'"});
      });
      const Beside interrupted([&] {
        BecomeRank(rank, 2, 1, "600");
        InterruptWhen([] { return true; });
        ExpectError(POLYDEV_INTERRUPTED, [] { Group::World(); });
      });
    }
  }
}

TEST(TheMastersName, IsRefusedAtOnceIfItCanNeverResolve) {
  if (!GainPrivileges()) return;
  BecomeHost("node0", "");
  BecomeRank(1, 2, 1);
  for (const char* master : {"tcp://node0:29400", "10.0.0.256:29400", "node 0:29400"}) {
    SetEnv("POLYDEV_MASTER", master);
    ExpectError(POLYDEV_INVALID_ARGUMENT, [] { Group::World(); }, {"neither a host's name"});
  }
}

// Runs ranks 0 and 1 on node0 and ranks 2 and 3 on node1. Each host has Debian's line for its own
// name, and the same address on a bridge that leads nowhere, as Docker makes one.
void OnTwoDebianHosts(const std::function<void(int rank)>& body) {
  const auto run_host = [&](int host) {
    Script("n=" + std::to_string(host) + R"(
        ip link add name bridge0 type veth peer name nowhere
        until ip link show wire$n &>/dev/null; do sleep 0.01; done
        ip address add 172.17.0.1/16 dev bridge0; ip link set bridge0 up
        ip address add 10.0.0.1$n/24 dev wire$n; ip link set wire$n up)");
    const Beside first([&] { body(2 * host); });
    const Beside second([&] { body(2 * host + 1); });
  };
  const std::string apart = TempFolder() + "/apart";
  BecomeHost("node0", "127.0.1.1 node0\n10.0.0.11 node1");
  const Beside other([&] {
    BecomeHost("node1", "127.0.1.1 node1\n10.0.0.10 node0");
    WriteFile(apart, "");
    run_host(1);
  });
  ASSERT_TRUE(Eventually([&] { return std::filesystem::exists(apart); }));
  Script("ip link add name wire0 type veth peer name wire1 netns " + std::to_string(other.id()));
  run_host(0);
}

TEST(TwoDebianHosts, MeetAtTheMastersName) {
  if (!GainPrivileges()) return;
  OnTwoDebianHosts([](int rank) {
    BecomeRank(rank, 4, 2);
    ExpectSum(Group::World());
  });
}

TEST(TwoDebianHosts, MeetThroughAStore) {
  if (!GainPrivileges()) return;
  static const std::string kStore = TempFolder() + "/";
  const polydev_store store = {
      .size = sizeof store,
      .set = [](void*, const char* key, const void* value, uint64_t size) -> polydev_status {
        std::filesystem::create_directories(std::filesystem::path(kStore + key).parent_path());
        WriteFile(kStore + key, {static_cast<const char*>(value), size});
        return POLYDEV_OK;
      },
      .get = [](void*, const char* key, void* value, uint64_t size, uint64_t) -> polydev_status {
        const auto whole = [&] {
          return ReadFile(kStore + key).copy(static_cast<char*>(value), size) == size;
        };
        return Eventually(whole) ? POLYDEV_OK : POLYDEV_TIMED_OUT;
      }};
  OnTwoDebianHosts([&](int rank) {
    BecomeRank(rank, 4, 2);
    ExpectSum(Group::Create({.size = sizeof(polydev_group_desc),
                             .rank = static_cast<uint32_t>(rank),
                             .rank_count = 4,
                             .store = &store}));
  });
}

}  // namespace
}  // namespace polydev::test
