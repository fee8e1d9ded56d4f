#include "core/memory/pinned.h"

#include "core/base/thread_state.h"
#include "core/device/current.h"
#include "core/device/frees.h"
#include "core/registry/host_table.h"
#include "core/stream/capture/capture.h"

namespace polydev::core {
namespace {

// Memory of the caller's, which is locked for as long as this buffer exists.
class BorrowedBuffer final : public Buffer {
 public:
  BorrowedBuffer(Device& device, void* memory, uint64_t bytes)
      : Buffer(device, POLYDEV_BUFFER_PINNED, reinterpret_cast<uint64_t>(memory), bytes) {
    set_borrowed();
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
    const auto unpin = [device = &device(), pinned = range()] {
      device->CleanUp("unpin", [&](polydev_plugin_device* owner) {
        return device->tables().pinned.unpin(owner, HostAddress(pinned.address), pinned.size);
      });
    };
    // Unlocking memory would break a driver's capture. For any other pause of frees it is not put
    // off, since the caller may be about to pin the same addresses again.
    if (const FreePermit permit(device()); permit.granted() || !Capture::AnyUnderWay()) {
      unpin();
    } else {
      WhenFreeingIsAllowed(device(), unpin);
    }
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
