#include "core/memory/pinned.h"

#include "core/base/thread_state.h"
#include "core/device/current.h"
#include "core/registry/host_table.h"

namespace polydev::core {
namespace {

class BorrowedBuffer final : public Buffer {
 public:
  BorrowedBuffer(Device& device, void* memory, uint64_t bytes)
      : Buffer(device, POLYDEV_BUFFER_PINNED, reinterpret_cast<uint64_t>(memory), bytes) {
    Locate({nullptr, range().address}, bytes, "the memory to pin");
    if (!Has(table())) return;
    const polydev_status status = table().pin(device.Open(), memory, bytes);
    locked_ = status != POLYDEV_UNSUPPORTED;
    if (locked_) {
      device.Check(status, "pin");
    } else {
      TakeHookReport(status);
    }
  }

 private:
  ~BorrowedBuffer() override {
    ObserveFree(range());
    if (!locked_) return;
    device().CleanUp("unpin", [&](polydev_plugin_device* owner) {
      return table().unpin(owner, HostAddress(range().address), range().size);
    });
  }

  const polydev_pinned_table& table() const { return device().tables().pinned; }

  bool locked_ = false;
};

}  // namespace

Ref<Buffer> PinCallersMemory(Device& device, void* memory, uint64_t bytes) {
  device.RequireUsable();
  return bytes != 0 ? MakeRef<BorrowedBuffer>(device, memory, bytes)
                    : Buffer::Empty(device, POLYDEV_BUFFER_PINNED);
}

Device& DeviceForPinning() {
  if (Device* chosen = ThisThread().current_device) return *chosen;
  if (Device* opened = Device::FirstOpened()) return *opened;
  return DefaultDevice();
}

}  // namespace polydev::core
