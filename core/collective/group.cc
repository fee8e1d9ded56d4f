#include "core/collective/group.h"

#include <sys/stat.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <fstream>
#include <mutex>
#include <set>
#include "core/base/environment.h"
#include "core/base/log.h"
#include "core/place/place.h"

namespace polydev::core {
namespace {

struct ProcessToken {
  uint64_t value = RandomNumber();
};
constinit PerProcess<ProcessToken> process_token;

// What the ranks choose their engines by.
struct Introduction {
  // Local sockets reach the processes of one user in one network namespace of one running kernel.
  std::array<char, 96> host;
  std::array<char, 32> backend;  // Empty without the collective table.
  std::array<uint8_t, 16> uuid;
  uint64_t process;
  Device* device;
  uint32_t wants_gloo;
  uint32_t validates;
};

Introduction Introduce(Device& device) {
  const std::string engine = Lower(Variable("POLYDEV_COLLECTIVES").value_or(""));
  if (!engine.empty() && engine != "host" && engine != "gloo")
    FailMalformed("POLYDEV_COLLECTIVES", engine, "host or gloo");
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat network{};
  stat("/proc/self/ns/net", &network);
  Introduction mine = {.process = process_token.Get().value,
                       .device = &device,
                       .wants_gloo = engine == "gloo",
                       .validates = Validating()};
  Concat(boot, "/", network.st_ino, "/", geteuid()).copy(mine.host.data(), mine.host.size());
  if (Has(device.tables().collective) && engine.empty())
    device.backend().name().copy(mine.backend.data(), mine.backend.size());
  std::ranges::copy(device.info().uuid, mine.uuid.begin());
  return mine;
}

// A vendor's library takes one rank on each of its devices.
bool CanBeNative(const std::vector<Introduction>& all) {
  std::set<std::pair<decltype(Introduction::host), decltype(Introduction::uuid)>> devices;
  return all[0].backend[0] != '\0' && std::ranges::all_of(all, [&](const Introduction& rank) {
           return rank.backend == all[0].backend && (devices.emplace(rank.host, rank.uuid).second ||
                                                     rank.uuid == decltype(rank.uuid){});
         });
}

Device& Host() { return Device::For(Select({std::string(kHostType), 0})); }

}  // namespace

Group::Group(Device& device, Bootstrap& bootstrap)
    : device_(device), members_(bootstrap.members()), address_(bootstrap.address()) {
  Introduction mine{};
  bootstrap.Together([&] { mine = Introduce(device); });
  const std::vector<Introduction> all = bootstrap.Gather(mine);
  const bool native = CanBeNative(all);
  if (native &&
      std::ranges::count(all, mine.validates, &Introduction::validates) != std::ssize(all))
    core::Fail(POLYDEV_INVALID_ARGUMENT, "POLYDEV_VALIDATE must be the same on all ranks");
  const bool one_host = std::ranges::all_of(all, [&](const Introduction& rank) {
    return rank.host == mine.host && rank.wants_gloo == 0;
  });
  std::optional<Error> no_host;
  try {
    host_ =
        std::make_unique<HostEngine>(members_, *health_,
                                     one_host || all.size() == 1 ? ConnectBySharedMemory(bootstrap)
                                                                 : ConnectByPlugin(bootstrap));
  } catch (const Error& error) {
    if (!native || error.status() != POLYDEV_UNAVAILABLE) throw;
    no_host = error;
  }
  if (!native) return;
  std::vector<Device*> siblings;
  for (const Introduction& rank : all) {
    if (rank.process == mine.process) siblings.push_back(rank.device);
  }
  if (siblings.size() == 1) siblings.clear();
  native_ = NativeEngine::Connect(device, bootstrap, health_, std::move(siblings));
  if (!native_ && no_host) throw Error(*no_host);
}

Group::~Group() {
  if (native_) native_->Stop();
}

// A forked child has none of its threads or mappings, so there it is left as it is.
void Group::Destroy() noexcept {
  if (generation_ == Generation()) delete this;
}

void Group::RequireUsable() const {
  if (generation_ != Generation()) [[unlikely]]
    core::Fail(POLYDEV_USED_AFTER_FORK,
               "the group was made before the process was forked; make groups after forking");
  health_->Require();
}

void Group::Fail(const Error& error) noexcept {
  if (generation_ != Generation()) return;
  try {
    health_->Fail(error);
    if (host_) host_->Leave();
  } catch (const std::bad_alloc&) {
    LogCurrentError("failing a group");
  }
}

void Group::RunOnHost(std::span<const Collective> operations, uint64_t timeout_ns) {
  const auto is_staged = [](const Collective& operation) {
    return Staging::IsNeeded(operation.input) || Staging::IsNeeded(operation.output);
  };
  if (std::ranges::none_of(operations, is_staged)) {
    host_->Run(operations, nullptr, timeout_ns);
    return;
  }
  try {
    const std::lock_guard guard(staging_lock_);
    if (!copier_) copier_ = Stream::Create(device_, POLYDEV_PRIORITY_HIGH);
    Staging staging(*copier_);
    std::vector<Collective> staged;
    for (const Collective& operation : operations) staged.push_back(staging.Add(operation));
    host_->Run(staged, &staging, timeout_ns);
    staging.Finish();
  } catch (const std::exception&) {
    Fail(CurrentError());
    throw;
  }
}

Stream& Group::own_stream() {
  if (!own_stream_) own_stream_ = Stream::Create(device_, POLYDEV_PRIORITY_HIGH);
  return *own_stream_;
}

Stream& Group::host_stream() {
  if (!host_stream_) host_stream_ = Stream::Create(Host(), POLYDEV_PRIORITY_NORMAL);
  return *host_stream_;
}

}  // namespace polydev::core
