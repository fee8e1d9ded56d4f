#include "core/memory/pinned.h"

#include <cstdlib>

#include "core/base/thread_state.h"
#include "core/device/current.h"

namespace polydev::core {
namespace {

constexpr size_t kAlignment = 256;

class PinnedBuffer final : public Buffer {
 public:
  PinnedBuffer(Device& device, uint64_t bytes, void* host_memory)
      : Buffer(device, true, bytes), borrowed_(host_memory != nullptr) {
    device.RequireUsable();
    if (bytes == 0) return;
    if (borrowed_) {
      Locate({nullptr, reinterpret_cast<uint64_t>(host_memory)}, bytes, "the memory to pin");
      if (Has(table())) device.Check(table().pin(device.Open(), host_memory, bytes), "pin");
    } else {
      host_memory = Allocate(bytes);
    }
    set_address(reinterpret_cast<uint64_t>(host_memory));
    if (!borrowed_) ObserveAllocation(range());
  }

 private:
  ~PinnedBuffer() override {
    void* memory = HostAddress(range().address);
    if (memory == nullptr) return;
    ObserveFree(range());
    if (!Has(table())) {
      if (!borrowed_) std::free(memory);
      return;
    }
    device().CleanUp(borrowed_ ? "unpin" : "deallocate", [&](polydev_plugin_device* owner) {
      return (borrowed_ ? table().unpin : table().deallocate)(owner, memory, range().size);
    });
  }

  const polydev_pinned_table& table() const { return device().tables().pinned; }

  void* Allocate(uint64_t bytes) const {
    void* memory = nullptr;
    if (bytes > uint64_t{INT64_MAX}) {
      // No plugin need guard its rounding against overflow.
    } else if (Has(table())) {
      device().Check(table().allocate(device().Open(), bytes, &memory), "allocate");
    } else {
      memory = std::aligned_alloc(kAlignment, (bytes + kAlignment - 1) / kAlignment * kAlignment);
    }
    if (memory == nullptr) {
      device().Fail(POLYDEV_OUT_OF_MEMORY, "the host is out of memory for ", FormatBytes(bytes),
                    " of pinned memory");
    }
    return memory;
  }

  const bool borrowed_;
};

}  // namespace

Ref<Buffer> MakePinned(Device& device, uint64_t bytes, void* host_memory) {
  return MakeRef<PinnedBuffer>(device, bytes, host_memory);
}

Device& DeviceForPinning() {
  if (Device* chosen = ThisThread().current_device) return *chosen;
  if (Device* opened = Device::FirstOpened()) return *opened;
  return DefaultDevice();
}

}  // namespace polydev::core
