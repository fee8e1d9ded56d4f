// Collectives through NCCL or RCCL.
//
// Aborting a communicator is safe only while no other call uses it. So every call holds the
// communicator's mutex, and no call blocks where the library offers that choice. All that lies
// between the start and the end of a group counts as one call.

#include <polydev/tables/collective.h>
#include <algorithm>
#include <span>
#include <utility>
#include <vector>
#include "backends/common/driver/handles.h"
#include "backends/common/driver/nccl.h"
#include "backends/common/host_memory.h"

struct polydev_plugin_communicator {
  const polydev::backend::driver::Nccl& nccl;
  std::chrono::nanoseconds timeout;
  int oldest_version;  // Among the ranks.
  std::mutex mutex;
  void* native = nullptr;  // Null after an abort.
  // Pinned memory for NormalizeBools. One is enough, since the operations run one at a time.
  void* bools = nullptr;
};

namespace polydev::backend::driver {
namespace {

using DeviceHandle = polydev_plugin_device*;
using Communicator = polydev_plugin_communicator;

constexpr uint64_t kBoolsSize = uint64_t{1} << 20;

// The result of a reduction of bools.
struct BoolResult {
  polydev_plugin_stream* stream;
  uint8_t* pinned;
  polydev_address address;
  uint64_t count;
};

// The calling thread's open group, and the communicators in it.
struct OpenGroup {
  int depth = 0;
  std::vector<std::pair<Communicator*, std::unique_lock<std::mutex>>> members;
  std::vector<BoolResult> bool_results;
};

thread_local OpenGroup open_group;

const Nccl& LibraryOf(DeviceHandle device) { return Nccl::Load(device->offer->collective_library); }

template <class Body>
void OnDevice(DeviceHandle device, const Body& body) {
  struct Attempt {
    const Body& body;
    std::exception_ptr failure;
  } attempt = {body};
  device->device->WithDevice(
      [](void* data) -> polydev_status {
        auto& [run, failure] = *static_cast<Attempt*>(data);
        try {
          run();
        } catch (const std::exception&) {
          failure = std::current_exception();
        }
        return POLYDEV_OK;
      },
      &attempt);
  if (attempt.failure) std::rethrow_exception(attempt.failure);
}

// These two need the communicator's mutex.
void RequireAlive(const Communicator& communicator) {
  if (communicator.native == nullptr)
    throw Failure(POLYDEV_FAILED, "the communicator has been aborted");
}

bool IsSettled(const Communicator& communicator) {
  RequireAlive(communicator);
  int state = 0;
  communicator.nccl.state(communicator.native, &state);
  if (state != 0 && state != Nccl::kInProgress) Nccl::Fail(state, "the communicator has failed");
  return state == 0;
}

void Settle(Communicator& communicator) {
  const auto settled = [&] {
    const std::lock_guard guard(communicator.mutex);
    return IsSettled(communicator);
  };
  if (!PollUntil(settled, communicator.timeout))
    throw Failure(POLYDEV_TIMED_OUT, "the other ranks did not connect in time");
}

void Abort(DeviceHandle device, Communicator* communicator) {
  const std::lock_guard guard(communicator->mutex);
  if (void* native = std::exchange(communicator->native, nullptr))
    OnDevice(device, [&] { communicator->nccl.abort(native); });
}

struct Introduction {
  polydev_status status;
  int version;
  Nccl::Id id;
  char text[200];
};

// Gives the first rank's id, and the oldest version.
Introduction Agree(DeviceHandle device, const polydev_bootstrap& bootstrap) {
  Introduction mine{};
  try {
    mine.version = LibraryOf(device).version_code;
    if (bootstrap.rank == 0) OnDevice(device, [&] { LibraryOf(device).unique_id(&mine.id); });
  } catch (const Failure& failure) {
    mine.status = failure.status();
    SetText(mine.text, failure.what());
  }
  std::vector<Introduction> all(bootstrap.rank_count);
  if (const polydev_status status =
          bootstrap.all_gather(bootstrap.data, &mine, all.data(), sizeof mine))
    throw Failure(status, "the ranks' exchange has failed");
  for (const Introduction& rank : all) {
    if (rank.status != POLYDEV_OK) throw Failure(rank.status, rank.text);
    all[0].version = std::min(all[0].version, rank.version);
  }
  return all[0];
}

void Init(DeviceHandle device, const polydev_bootstrap* bootstrap, Communicator** communicator) {
  const Introduction agreed = Agree(device, *bootstrap);
  const Nccl& nccl = LibraryOf(device);
  std::unique_ptr<Communicator> made(new Communicator{
      nccl, std::chrono::nanoseconds(std::min<uint64_t>(bootstrap->timeout_ns, INT64_MAX)),
      agreed.version});
  const auto size = static_cast<int>(bootstrap->rank_count);
  const auto rank = static_cast<int>(bootstrap->rank);
  try {
    OnDevice(device, [&] {
      Nccl::Config config;
      nccl.init
          ? void(nccl.init.Unless(Nccl::kInProgress, &made->native, size, agreed.id, rank, &config))
          : nccl.init_blocking(&made->native, size, agreed.id, rank);
    });
    Settle(*made);
  } catch (const std::exception&) {
    Quietly([&] { Abort(device, made.get()); });
    throw;
  }
  *communicator = made.release();
}

void Destroy(DeviceHandle device, Communicator* communicator) {
  const std::unique_ptr<Communicator> owned(communicator);
  if (owned->bools != nullptr) Quietly([&] { device->device->FreePinned(owned->bools); });
  if (owned->native != nullptr)
    OnDevice(device, [&] { owned->nccl.destroy.Unless(Nccl::kInProgress, owned->native); });
}

// -1 for a type that the library lacks.
int NativeType(uint32_t type) {
  static constexpr std::array<int, POLYDEV_BOOL + 1> kTypes = {1, 0, -1, 2,  4,  6,
                                                               9, 7, 8,  -1, -1, 1};
  return kTypes.at(type);
}

int NativeReduction(uint32_t type, uint32_t reduction) {
  static constexpr std::array kOfNumbers = {0, 2, 3, 1, 4};
  static constexpr std::array kOfBools = {2, 2, 3, 3};
  return type == POLYDEV_BOOL ? kOfBools.at(reduction) : kOfNumbers.at(reduction);
}

// The library averages integers after their sum has wrapped, so that is left to the core.
void Reductions(DeviceHandle /*device*/, Communicator* communicator, uint32_t type,
                uint32_t* mask) {
  const bool recent = communicator->oldest_version >= Nccl::kFirstWithAverage;
  *mask = 0;
  if (NativeType(type) < 0 || (type == POLYDEV_BFLOAT16 && !recent)) return;
  *mask = 1U << POLYDEV_REDUCTION_SUM | 1U << POLYDEV_REDUCTION_MAX | 1U << POLYDEV_REDUCTION_MIN |
          1U << POLYDEV_REDUCTION_PROD;
  if (recent && type >= POLYDEV_FLOAT16 && type <= POLYDEV_FLOAT64)
    *mask |= 1U << POLYDEV_REDUCTION_AVG;
}

// The library has no bool, so it reduces bools as bytes, with MAX for "or" and MIN for "and". A
// true result may then be any byte but 0. This queues the work that makes each such byte 1. The
// bytes go through the host because a ROCm device has no kernel of ours.
void NormalizeBools(const BoolResult& result) {
  Stream& stream = *result.stream->stream;
  const uint64_t pinned = AsAddress(result.pinned);
  for (uint64_t done = 0; done < result.count; done += kBoolsSize) {
    const std::span part(result.pinned, std::min(kBoolsSize, result.count - done));
    const auto normalize = [part]() -> polydev_status {
      for (uint8_t& byte : part) byte = byte != 0 ? 1 : 0;
      return POLYDEV_OK;
    };
    stream.Copy(pinned, result.address + done, part.size(), POLYDEV_COPY_TO_HOST);
    result.stream->CallHost(normalize, true);
    stream.Copy(result.address + done, pinned, part.size(), POLYDEV_COPY_FROM_HOST);
  }
}

void BeginGroup(DeviceHandle device) {
  if (open_group.depth == 0) LibraryOf(device).group_start();
  ++open_group.depth;
}

void EndGroup(DeviceHandle device) {
  if (--open_group.depth != 0) return;
  auto members = std::exchange(open_group.members, {});
  const auto bool_results = std::exchange(open_group.bool_results, {});
  OnDevice(device, [&] { LibraryOf(device).group_end.Unless(Nccl::kInProgress); });
  for (auto& [communicator, lock] : members) lock.unlock();
  for (auto& [communicator, lock] : members) Settle(*communicator);
  // Only now are the reductions in their streams.
  for (const BoolResult& result : bool_results) NormalizeBools(result);
}

void Run(DeviceHandle device, polydev_plugin_stream* stream, Communicator* communicator,
         const polydev_plugin_collective* operation) {
  if (std::ranges::none_of(open_group.members,
                           [&](const auto& member) { return member.first == communicator; }))
    open_group.members.emplace_back(communicator, communicator->mutex);
  RequireAlive(*communicator);
  stream->RefuseCollectiveIfFailed();
  if (stream->captured) stream->captured->has_collective = true;
  const Nccl& nccl = communicator->nccl;
  const void* in = AsPointer(operation->input);
  void* out = AsPointer(operation->output);
  const int type = NativeType(operation->type);
  const int reduction = NativeReduction(operation->type, operation->reduction);
  const auto peer = static_cast<int>(operation->peer);
  const size_t count = operation->count;
  if (operation->type == POLYDEV_BOOL && out != nullptr) {
    if (communicator->bools == nullptr)
      communicator->bools = device->device->AllocatePinned(kBoolsSize);
    open_group.bool_results.push_back(
        {stream, static_cast<uint8_t*>(communicator->bools), operation->output, count});
  }
  const auto call = [&](const auto& function, auto... args) {
    OnDevice(device, [&] {
      function.Unless(Nccl::kInProgress, args..., communicator->native, stream->stream->Expose());
    });
  };
  switch (operation->kind) {
    case POLYDEV_ALL_REDUCE: return call(nccl.all_reduce, in, out, count, type, reduction);
    case POLYDEV_REDUCE: return call(nccl.reduce, in, out, count, type, reduction, peer);
    case POLYDEV_BROADCAST: return call(nccl.broadcast, in, out, count, type, peer);
    case POLYDEV_ALL_GATHER: return call(nccl.all_gather, in, out, count, type);
    case POLYDEV_REDUCE_SCATTER: return call(nccl.reduce_scatter, in, out, count, type, reduction);
    case POLYDEV_SEND: return call(nccl.send, in, count, type, peer);
    case POLYDEV_RECEIVE: return call(nccl.receive, out, count, type, peer);
    default: Lack("that collective");
  }
}

void Check(DeviceHandle /*device*/, Communicator* communicator) {
  if (const std::unique_lock lock(communicator->mutex, std::try_to_lock); lock)
    IsSettled(*communicator);
}

}  // namespace

constinit const polydev_collective_table kCollectiveTable = {
    .size = sizeof kCollectiveTable,
    .init = Hook<Init>,
    .destroy = Hook<Destroy>,
    .reductions = Hook<Reductions>,
    .group_begin = Hook<BeginGroup>,
    .group_end = Hook<EndGroup>,
    .run = Hook<Run>,
    .check = Hook<Check>,
    .abort = Hook<Abort>,
};

}  // namespace polydev::backend::driver
