#include "core/memory/foreign.h"

namespace polydev::core {
namespace {

class ForeignBuffer final : public Buffer {
 public:
  ForeignBuffer(Device& device, uint64_t address, uint64_t bytes, CallbackData owner)
      : Buffer(device, 0, address, bytes), owner_(std::move(owner)) {
    set_borrowed();
  }

 private:
  ~ForeignBuffer() override { ObserveFree(range()); }

  CallbackData owner_;
};

}  // namespace

Ref<Buffer> WrapMemory(Device& device, uint64_t address, uint64_t bytes, CallbackData owner) {
  device.Open();
  Locate({nullptr, address}, bytes, "the memory to wrap");
  return MakeRef<ForeignBuffer>(device, address, bytes, std::move(owner));
}

}  // namespace polydev::core
