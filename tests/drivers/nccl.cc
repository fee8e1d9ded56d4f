// A simulated NCCL, which serves as RCCL too. Its ranks, in any processes, exchange files. As with
// the real one, ranks that disagree or are absent hang the stream until the communicator is
// aborted.

#include <dlfcn.h>
#include <polydev/collective_types.h>
#include <unistd.h>
#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>
#include <utility>
#include "tests/drivers/rules.h"
#include "tests/drivers/services.h"
#include "tests/support/reference.h"

namespace polydev::simulated {
namespace {

using Bytes = std::vector<uint8_t>;
constexpr int kInProgress = 7;

int Version() { return static_cast<int>(Setting("NCCL_VERSION", 22809)); }

const Services& Driver() {
  for (const char* name : {"libcuda.so.1", "libamdhip64.so.5", "libamdhip64.so.7"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_NOLOAD))
      return *static_cast<const Services*>(dlsym(library, "simulated_services"));
  }
  Violation("no driver is loaded");
}

// What queued work needs of a communicator.
struct Wire {
  // False if it is aborted first.
  bool Await(const std::string& file, bool present) const {
    while (std::filesystem::exists(file) != present && !aborted)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    return !aborted;
  }
  std::string NextFile(int from, int to, bool sending) {
    return folder + "/" + std::to_string(from) + "-" + std::to_string(to) + "-" +
           std::to_string(messages[{sending ? to : from, sending}]++);
  }

  std::string folder;
  int rank;
  int size;
  std::atomic<bool> aborted = false;
  std::atomic<bool> running = false;
  std::map<std::pair<int, bool>, uint64_t> messages;
};

struct Communicator {
  static constexpr const char* kName = "communicators";
  int device;
  bool blocking;
  std::shared_ptr<Wire> wire;
  std::atomic<int> callers = 0;
  int polls_left = 0;
  std::function<void()> enqueue;  // Runs at the last of those polls.
};

struct Operation {
  uint32_t kind;
  uint32_t type;
  uint32_t reduction;
  int peer;
  size_t bytes;
  Lease in;
  Lease out;

  bool Flows(int from, int to, int self) const {
    if (kind == POLYDEV_SEND) return from == self && to == peer;
    if (kind == POLYDEV_RECEIVE) return from == peer && to == self;
    return kind == POLYDEV_BROADCAST ? from == peer : kind != POLYDEV_REDUCE || to == peer;
  }
};

struct Batch {
  void* stream;
  std::vector<Operation> operations;
};

thread_local int depth = 0;
thread_local std::map<Communicator*, Batch> batches;

void Exchange(Wire& wire, const std::vector<Operation>& operations) {
  std::vector<std::string> sent;
  const auto tag = [](const Operation& op) {
    return "." + std::to_string(op.kind == POLYDEV_RECEIVE ? uint32_t{POLYDEV_SEND} : op.kind) +
           "." + std::to_string(op.bytes);
  };
  for (const Operation& op : operations) {
    for (int to = 0; to < wire.size; ++to) {
      if (op.kind == POLYDEV_RECEIVE || !op.Flows(wire.rank, to, wire.rank)) continue;
      const std::string& file = sent.emplace_back(wire.NextFile(wire.rank, to, true) + tag(op));
      std::ofstream(file + "~")
          .write(reinterpret_cast<char*>(op.in.data) +
                     (op.kind == POLYDEV_REDUCE_SCATTER ? to * op.bytes : 0),
                 static_cast<std::streamsize>(op.bytes));
      std::filesystem::rename(file + "~", file);
    }
  }
  for (const Operation& op : operations) {
    std::vector<Bytes> inputs;
    for (int from = 0; from < wire.size; ++from) {
      if (op.kind == POLYDEV_SEND || !op.Flows(from, wire.rank, wire.rank)) continue;
      const std::string file = wire.NextFile(from, wire.rank, false) + tag(op);
      if (!wire.Await(file, true)) return;
      std::ifstream(file).read(reinterpret_cast<char*>(inputs.emplace_back(op.bytes).data()),
                               static_cast<std::streamsize>(op.bytes));
      std::filesystem::remove(file);
    }
    if (op.kind != POLYDEV_ALL_GATHER && inputs.size() > 1)
      inputs = {test::Reduce(op.type, op.reduction, inputs)};
    for (size_t i = 0; i < inputs.size(); ++i)
      std::memcpy(op.out.data + i * op.bytes, inputs[i].data(), op.bytes);
  }
  for (const std::string& file : sent) wire.Await(file, false);
}

class Call {
 public:
  explicit Call(void* handle) : communicator_(Get<Communicator>(handle)) {
    Require(communicator_.callers++ == 0, "two calls use a communicator at once");
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { --communicator_.callers; }
  Communicator* operator->() const { return &communicator_; }

 private:
  Communicator& communicator_;
};

int Add(uint32_t kind, const void* in, void* out, size_t count, int type, int reduction, int peer,
        void* handle, void* stream) {
  static const std::map<int, uint32_t> kTypes = {
      {0, POLYDEV_INT8},    {1, POLYDEV_UINT8},   {2, POLYDEV_INT32},   {4, POLYDEV_INT64},
      {6, POLYDEV_FLOAT16}, {7, POLYDEV_FLOAT32}, {8, POLYDEV_FLOAT64}, {9, POLYDEV_BFLOAT16}};
  static constexpr std::array<uint32_t, 5> kReductions = {
      POLYDEV_REDUCTION_SUM, POLYDEV_REDUCTION_PROD, POLYDEV_REDUCTION_MAX, POLYDEV_REDUCTION_MIN,
      POLYDEV_REDUCTION_AVG};
  auto& communicator = Get<Communicator>(handle);
  const Wire& wire = *communicator.wire;
  Require(depth > 0, "an operation is outside a group");
  Require(communicator.polls_left == 0, "a communicator is used while a call is in progress");
  Require(Driver().device_of(stream) == communicator.device,
          "a stream is of another device than its communicator");
  Require(kTypes.contains(type) && reduction <= 4 &&
              (Version() >= 21003 || (type != 9 && reduction != 4)),
          "this version lacks a type or a reduction");
  Require(peer >= 0 && peer < wire.size, "a peer is not in the communicator");
  Operation op = {kind, kTypes.at(type), kReductions.at(reduction), peer,
                  count * test::WidthOf(kTypes.at(type))};
  const auto from = reinterpret_cast<uint64_t>(in);
  const auto to = reinterpret_cast<uint64_t>(out);
  const bool reads = kind != POLYDEV_RECEIVE && (kind != POLYDEV_BROADCAST || peer == wire.rank);
  const bool writes = kind != POLYDEV_SEND && (kind != POLYDEV_REDUCE || peer == wire.rank);
  const size_t in_size = op.bytes * (kind == POLYDEV_REDUCE_SCATTER ? wire.size : 1);
  const size_t out_size = op.bytes * (kind == POLYDEV_ALL_GATHER ? wire.size : 1);
  if (reads && writes && from < to + out_size && to < from + in_size)
    Require(from + (in_size > out_size ? wire.rank * op.bytes : 0) ==
                to + (out_size > in_size ? wire.rank * op.bytes : 0),
            "buffers overlap, but not in place");
  if (reads) op.in = Driver().lease(communicator.device, from, in_size);
  if (writes) op.out = Driver().lease(communicator.device, to, out_size);
  const auto [entry, first] = batches.try_emplace(&communicator, Batch{stream});
  Require(!first || communicator.callers++ == 0, "two calls use a communicator at once");
  Require(entry->second.stream == stream, "a group gives a communicator two streams");
  entry->second.operations.push_back(std::move(op));
  Count("collectives", 1);
  return 0;
}

using Id = std::array<char, 128>;

// All ranks must have the same TEST_TMPDIR.
std::string FolderOf(const Id& id) {
  const char* root = std::getenv("TEST_TMPDIR");
  return std::string(root != nullptr ? root : "/tmp") + "/nccl-" + id.data();
}

struct Config {
  size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
};

int Init(void** handle, int size, const Id& id, int rank, bool blocking) {
  Require(depth == 0, "a communicator is made inside a group");
  Require(Driver().current_device() >= 0, "a communicator is made with no device current");
  const std::shared_ptr<Wire> wire(new Wire{FolderOf(id), rank, size});
  const std::string claim = wire->folder + "/device" + std::to_string(Driver().current_device());
  Require(std::filesystem::create_directory(claim), "two ranks are on one device");
  Live<Communicator>::All().Make(handle, Driver().current_device(), blocking, wire);
  Get<Communicator>(*handle).polls_left = blocking ? 0 : 2;
  return blocking ? 0 : kInProgress;
}

int End(void* handle, bool abort) {
  {
    const Call call(handle);
    Require(abort || !call->wire->running, "a communicator is destroyed under its work");
    call->wire->aborted = true;
  }
  Live<Communicator>::All().Destroy(handle);
  return 0;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
// NOLINTBEGIN(readability-identifier-naming)

int ncclGetVersion(int* version) {
  *version = Version();
  return 0;
}

int ncclGetUniqueId(Id* id) {
  *id = {};
  std::to_string(std::random_device()()).copy(id->data(), id->size() - 1);
  return std::filesystem::create_directory(FolderOf(*id)) ? 0 : 2;
}

int ncclCommInitRank(void** handle, int size, Id id, int rank) {
  return Init(handle, size, id, rank, true);
}

int ncclCommInitRankConfig(void** handle, int size, Id id, int rank, const Config* config) {
  Require(Version() >= 21400, "this version has no ncclCommInitRankConfig");
  Require(config->magic == 0xcafebeef && config->size >= sizeof *config && config->version >= 21400,
          "a config is malformed");
  return Init(handle, size, id, rank, config->blocking != 0);
}

int ncclCommDestroy(void* handle) { return End(handle, false); }
int ncclCommAbort(void* handle) { return End(handle, true); }

int ncclCommGetAsyncError(void* handle, int* state) {
  const Call call(handle);
  if (call->polls_left > 0) {
    --call->polls_left;
    if (call->polls_left == 0 && call->enqueue) std::exchange(call->enqueue, nullptr)();
  }
  *state = call->polls_left > 0  ? kInProgress
           : call->wire->running ? static_cast<int>(Setting("NCCL_ERROR", 0))
                                 : 0;
  return 0;
}

int ncclGroupStart() {
  ++depth;
  return 0;
}

int ncclGroupEnd() {
  Require(depth > 0, "a group ends that did not start");
  if (--depth != 0) return 0;
  int result = 0;
  for (auto& [communicator, batch] : std::exchange(batches, {})) {
    communicator->enqueue = [wire = communicator->wire, work = std::move(batch)]() mutable {
      Driver().push(work.stream, [wire, operations = std::move(work.operations),
                                  running = Driver().collectives] {
        Require(!wire->running.exchange(true), "two operations of a communicator run at once");
        ++*running;
        if (!wire->aborted) Exchange(*wire, operations);
        --*running;
        wire->running = false;
      });
    };
    if (communicator->blocking) {
      std::exchange(communicator->enqueue, nullptr)();
    } else {
      communicator->polls_left = 2;
      result = kInProgress;
    }
    --communicator->callers;
  }
  return result;
}

int ncclAllReduce(const void* in, void* out, size_t count, int type, int op, void* handle,
                  void* stream) {
  return Add(POLYDEV_ALL_REDUCE, in, out, count, type, op, 0, handle, stream);
}
int ncclReduce(const void* in, void* out, size_t count, int type, int op, int root, void* handle,
               void* stream) {
  return Add(POLYDEV_REDUCE, in, out, count, type, op, root, handle, stream);
}
int ncclBroadcast(const void* in, void* out, size_t count, int type, int root, void* handle,
                  void* stream) {
  return Add(POLYDEV_BROADCAST, in, out, count, type, 0, root, handle, stream);
}
int ncclAllGather(const void* in, void* out, size_t count, int type, void* handle, void* stream) {
  return Add(POLYDEV_ALL_GATHER, in, out, count, type, 0, 0, handle, stream);
}
int ncclReduceScatter(const void* in, void* out, size_t count, int type, int op, void* handle,
                      void* stream) {
  return Add(POLYDEV_REDUCE_SCATTER, in, out, count, type, op, 0, handle, stream);
}
int ncclSend(const void* in, size_t count, int type, int peer, void* handle, void* stream) {
  return Add(POLYDEV_SEND, in, nullptr, count, type, 0, peer, handle, stream);
}
int ncclRecv(void* out, size_t count, int type, int peer, void* handle, void* stream) {
  return Add(POLYDEV_RECEIVE, nullptr, out, count, type, 0, peer, handle, stream);
}

// NOLINTEND(readability-identifier-naming)
}
#pragma GCC visibility pop

}  // namespace polydev::simulated
