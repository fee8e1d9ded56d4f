// The ways in which ranks find each other.

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>
#include <filesystem>
#include <thread>
#include "tests/collective/ranks.h"

namespace polydev::test {
namespace {

using Ints = std::vector<int32_t>;
using Variables = std::map<std::string, std::string>;

void ExpectWorks(const Group& group, uint32_t rank) {
  EXPECT_EQ(group.rank(), rank);
  EXPECT_EQ(AllReduce(group, POLYDEV_INT32, POLYDEV_REDUCTION_SUM, Ints{4}), Ints{8});
}

void Become(const Variables& variables, uint32_t rank) {
  for (const char* name :
       {"POLYDEV_RANK", "POLYDEV_WORLD_SIZE", "POLYDEV_LOCAL_RANK", "POLYDEV_JOB"})
    unsetenv(name);
  for (const auto& [name, value] : variables)
    SetEnv(name, value == "RANK" ? std::to_string(rank) : value);
}

int NetworkSockets() {
  int count = 0;
  for (int number = 3; number < 256; ++number) {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    if (getsockname(number, reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
        address.ss_family != AF_UNIX)
      ++count;
  }
  return count;
}

TEST(Launchers, AllStartAJobOnOneHostWithoutAPort) {
  const std::string job = std::to_string(getpid());
  for (const Variables& variables :
       std::vector<Variables>{{{"RANK", "RANK"},
                               {"WORLD_SIZE", "2"},
                               {"LOCAL_WORLD_SIZE", "2"},
                               {"MASTER_ADDR", "localhost"},
                               {"MASTER_PORT", job}},
                              {{"PADDLE_TRAINER_ID", "RANK"},
                               {"PADDLE_TRAINERS_NUM", "2"},
                               {"PADDLE_TRAINER_ENDPOINTS", "localhost:" + job}},
                              {{"SLURM_PROCID", "RANK"},
                               {"SLURM_STEP_NUM_TASKS", "2"},
                               {"SLURM_JOB_ID", job},
                               {"SLURM_STEP_ID", "0"}},
                              {{"PMI_RANK", "RANK"}, {"PMI_SIZE", "2"}}}) {
    EXPECT_EQ(RunProcesses(2,
                           [&](uint32_t rank) {
                             Become(variables, rank);
                             const Group first = Group::World();
                             ExpectWorks(Group::World(), rank);
                             EXPECT_EQ(NetworkSockets(), 0);
                           }),
              Ints(2))
        << variables.begin()->first;
  }
}

TEST(Launchers, OnSeveralHostsNeedAMaster) {
  EXPECT_EQ(Group::World().size(), 1);
  Become({{"RANK", "RANK"}, {"WORLD_SIZE", "2"}, {"LOCAL_WORLD_SIZE", "1"}}, 0);
  ExpectError(POLYDEV_UNAVAILABLE, [] { Group::World(); }, {"torchrun", "POLYDEV_MASTER"});
  SetEnv("POLYDEV_MASTER", "localhost");
  ExpectError(POLYDEV_INVALID_ARGUMENT, [] { Group::World(); }, {"POLYDEV_MASTER", "HOST:PORT"});
}

std::string AwaitFile(const std::string& path) {
  EXPECT_TRUE(Eventually([&] { return std::filesystem::exists(path); }));
  return ReadFile(path);
}

void Publish(const std::string& path, const std::string& text) {
  std::filesystem::rename(WriteFile(path + "~", text), path);
}

TEST(AnId, JoinsRanksOnOneHostOrAcrossHosts) {
  UseEngine("cpu");
  for (const char* host : {static_cast<const char*>(nullptr), "127.0.0.1"}) {
    const std::string path = TempFolder() + "/id";
    EXPECT_EQ(RunProcesses(2,
                           [&](uint32_t rank) {
                             std::array<char, POLYDEV_GROUP_ID_SIZE> made{};
                             if (rank == 0) Check(Api().group_new_id(host, made.data()));
                             if (rank == 0) Publish(path, made.data());
                             const std::string id = AwaitFile(path);
                             ExpectWorks(Group::Create({.size = sizeof(polydev_group_desc),
                                                        .rank = rank,
                                                        .rank_count = 2,
                                                        .id = id.c_str()}),
                                         rank);
                           }),
              Ints(2));
  }
  ExpectError(
      POLYDEV_INVALID_ARGUMENT,
      [] { Group::Create({.size = sizeof(polydev_group_desc), .rank_count = 2, .id = "junk"}); },
      {"is no id"});
}

TEST(AStore, JoinsRanks) {
  static const std::string kFolder = TempFolder();
  static constexpr auto kPathOf = [](std::string key) {
    std::ranges::replace(key, '/', '-');
    return kFolder + "/" + key;
  };
  const polydev_store store = {
      sizeof store, 0, nullptr,
      [](void*, const char* key, const void* value, uint64_t size) -> polydev_status {
        Publish(kPathOf(key), {static_cast<const char*>(value), size});
        return POLYDEV_OK;
      },
      [](void*, const char* key, void* value, uint64_t size, uint64_t) -> polydev_status {
        return AwaitFile(kPathOf(key)).copy(static_cast<char*>(value), size) == size
                   ? POLYDEV_OK
                   : POLYDEV_FAILED;
      }};
  EXPECT_EQ(RunProcesses(2,
                         [&](uint32_t rank) {
                           ExpectWorks(Group::Create({.size = sizeof(polydev_group_desc),
                                                      .rank = rank,
                                                      .rank_count = 2,
                                                      .store = &store}),
                                       rank);
                         }),
            Ints(2));
}

TEST(TheHandshake, NamesAbsentRanksDuplicatesAndOtherSizes) {
  const auto expect = [](uint32_t processes, const Variables& last, polydev_status status,
                         const std::string& why) {
    EXPECT_EQ(
        RunProcesses(processes,
                     [&](uint32_t rank) {
                       SetEnv("POLYDEV_WORLD_SIZE", "4");
                       for (const auto& [name, value] : rank == processes - 1 ? last : Variables())
                         SetEnv(name, value);
                       SetEnv("POLYDEV_TIMEOUT", status == POLYDEV_TIMED_OUT ? "2" : "60");
                       ExpectError(status, [] { Group::World(); }, {why});
                     }),
        Ints(processes));
  };
  expect(2, {}, POLYDEV_TIMED_OUT, "ranks 2, 3 did not join");
  expect(3, {{"POLYDEV_RANK", "1"}}, POLYDEV_INVALID_ARGUMENT,
         "two processes say that they are rank 1");
  expect(2, {{"POLYDEV_WORLD_SIZE", "5"}}, POLYDEV_INVALID_ARGUMENT, "there are 5 ranks");
}

TEST(TheHandshake, DropsStrangers) {
  const std::string port = FreePort();
  SetEnv("POLYDEV_MASTER", "127.0.0.1:" + port);
  EXPECT_EQ(
      RunProcesses(
          2,
          [&](uint32_t rank) {
            const sockaddr_in address = {AF_INET, htons(std::stoi(port)), {htonl(INADDR_LOOPBACK)}};
            for (const std::string& junk :
                 rank == 1 ? std::vector<std::string>{"", "poly",
                                                      "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
                                                      "polydev1" + std::string(5000, '\xff')}
                           : std::vector<std::string>()) {
              const int stranger = socket(AF_INET, SOCK_STREAM, 0);  // It stays open.
              ASSERT_TRUE(Eventually([&] {
                return connect(stranger, reinterpret_cast<const sockaddr*>(&address),
                               sizeof address) == 0;
              }));
              EXPECT_EQ(send(stranger, junk.data(), junk.size(), MSG_NOSIGNAL), junk.size());
            }
            ExpectWorks(Group::World(), rank);
          }),
      Ints(2));
}

TEST(Gloo, SaysThatItIsMissingOrCannotListen) {
  SetEnv("POLYDEV_COLLECTIVES", "gloo");
  EXPECT_EQ(RunProcesses(2,
                         [](uint32_t /*rank*/) {
                           ExpectError(POLYDEV_UNAVAILABLE, [] { Group::World(); },
                                       {"libpolydev_gloo.so"});
                         }),
            Ints(2));
  UseEngine("gloo");
  EXPECT_EQ(RunProcesses(2,
                         [](uint32_t rank) {
                           if (rank == 1)
                             SetEnv("POLYDEV_ADDRESS",
                                    "192.0.2.1");  // It is only bound, and is no host's.
                           ExpectError(POLYDEV_FAILED, [] { Group::World(); },
                                       {"position 1", "POLYDEV_ADDRESS"});
                         }),
            Ints(2));
}

}  // namespace

}  // namespace polydev::test
