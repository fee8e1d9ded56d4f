#include "core/memory/allocator.h"

#include <algorithm>
#include <vector>

#include "core/base/log.h"
#include "core/base/settings.h"
#include "core/base/wait.h"
#include "core/registry/host_table.h"
#include "core/stream/device_queues.h"

namespace polydev::core {
namespace {

// The buffers that were released while in use, by way of the queues that hold them.
class PendingFrees {
 public:
  uint64_t bytes() const { return bytes_.load(); }
  void Add(uint64_t bytes) { bytes_ += bytes; }
  void Remove(uint64_t bytes) { bytes_ -= bytes; }

  void Watch(Queue& queue) {
    const std::lock_guard guard(lock_);
    if (std::ranges::count(holders_, &queue, &Ref<Queue>::get) == 0) holders_.emplace_back(&queue);
  }

  // Frees those whose work has ended.
  void Collect() {
    std::vector<Ref<Queue>> holders;
    {
      const std::lock_guard guard(lock_);
      if (bytes() == 0) holders_.clear();
      std::erase_if(holders_, [](const Ref<Queue>& queue) { return queue->finished(); });
      holders = holders_;
    }
    for (const Ref<Queue>& queue : holders) queue->Collect();
  }

 private:
  std::atomic<uint64_t> bytes_ = 0;
  Lock lock_;
  std::vector<Ref<Queue>> holders_;
};

class Allocator {
 public:
  explicit Allocator(Device& device) : device_(device) {}

  PendingFrees& pending() { return pending_.Get(); }

  polydev_address Allocate(uint64_t bytes) {
    const polydev_device_info& info = device_.info();
    const uint64_t largest = info.max_allocation != 0 ? info.max_allocation : uint64_t{INT64_MAX};
    if (bytes > largest)
      FailOutOfMemory(bytes, "its largest allocation is " + FormatBytes(largest));

    const Deadline deadline(GetSettings().timeout_ns);
    pending().Collect();
    for (bool collected_all = false;; collected_all = true) {
      const uint64_t waiting = pending().bytes();
      polydev_address address = 0;
      const polydev_status status = device_.hooks().mem_alloc(device_.Open(), bytes, &address);
      if (status == POLYDEV_OK && address != 0) {
        allocated_ += bytes;
        return address;
      }
      if (status == POLYDEV_OK)
        device_.Fail(POLYDEV_FAILED, "the hook mem_alloc gave the address 0");
      if (status != POLYDEV_OUT_OF_MEMORY) device_.Check(status, "mem_alloc");
      const Error refusal = HookError(status, "the hook mem_alloc");
      if (!collected_all) {
        // A host function that has run may still hold buffers, which only its queue knows of.
        const uint64_t before = allocated_;
        DeviceQueues::Of(device_).Collect();
        if (allocated_ < before || pending().bytes() != waiting) continue;
      }
      const uint64_t live = allocated_ - std::min(allocated_.load(), waiting);
      const bool could_fit = info.total_memory == 0 || live + bytes <= info.total_memory;
      if (waiting == 0 || !could_fit || !AwaitFree(waiting, deadline))
        FailOutOfMemory(bytes, refusal.what());
    }
  }

  void Free(polydev_address address, uint64_t bytes) noexcept {
    device_.CleanUp("mem_free", [&](polydev_plugin_device* owner) {
      return device_.hooks().mem_free(owner, address, bytes);
    });
    allocated_ -= bytes;
  }

  MemoryInfo Query() {
    polydev_plugin_device* handle = device_.Open();
    pending().Collect();
    DeviceQueues::Of(device_).Collect();
    const uint64_t total = device_.info().total_memory;
    MemoryInfo info = {total - std::min(total, allocated_.load()), total};
    if (const auto& table = device_.tables().memory_info; Has(table)) {
      device_.Check(table.query(handle, &info.free, &info.total), "query");
    }
    return info;
  }

 private:
  // Returns once the bytes that are pending are no longer `waiting`, or false at the deadline.
  bool AwaitFree(uint64_t waiting, const Deadline& deadline) {
    for (Backoff backoff; !deadline.Expired(); backoff.Pause()) {
      pending().Collect();
      if (pending().bytes() != waiting) return true;
    }
    return false;
  }

  [[noreturn]] void FailOutOfMemory(uint64_t bytes, std::string_view cause) {
    const uint64_t waiting = pending().bytes();
    device_.Fail(
        POLYDEV_OUT_OF_MEMORY, "out of memory for ", FormatBytes(bytes), ": ", cause,
        ". This process holds ", FormatBytes(allocated_), " of ",
        FormatBytes(device_.info().total_memory),
        waiting == 0 ? "" : ", of which " + FormatBytes(waiting) + " is released but still in use",
        ". Release buffers, or ask for less");
  }

  Device& device_;
  std::atomic<uint64_t> allocated_ = 0;
  PerProcess<PendingFrees> pending_;
};

constinit PerDevice<Allocator> allocators;

class DeviceBuffer final : public Buffer {
 public:
  DeviceBuffer(Device& device, uint64_t bytes)
      : Buffer(device, false, bytes), allocator_(allocators.Get(device)) {
    device.Open();
    if (bytes != 0) set_address(allocator_.Allocate(bytes));
    ObserveAllocation(range());
  }

 private:
  ~DeviceBuffer() override {
    ObserveFree(range());
    if (range().size != 0) allocator_.Free(range().address, range().size);
    if (pending_ != nullptr) pending_->Remove(range().size);
  }

  void OnHeldBy(Queue& queue) noexcept override {
    try {
      if (pending_ == nullptr) {
        pending_ = &allocator_.pending();
        pending_->Add(range().size);
      }
      pending_->Watch(queue);
    } catch (const std::bad_alloc&) {
      LogCurrentError("putting off a release");  // The queue still frees it, only later.
    }
  }

  Allocator& allocator_;
  PendingFrees* pending_ = nullptr;
};

}  // namespace

Ref<Buffer> Allocate(Device& device, uint64_t bytes) {
  return MakeRef<DeviceBuffer>(device, bytes);
}

MemoryInfo QueryMemory(Device& device) { return allocators.Get(device).Query(); }

}  // namespace polydev::core
