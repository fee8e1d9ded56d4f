#include <level_zero/ze_api.h>
#include <array>
#include <cstring>
#include <span>
#include "tools/bench/gpu/raw.h"

namespace polydev::bench {
namespace {

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FUNCTION(name) Checked<decltype(&name)>(#name, FindSymbol({"libze_loader.so.1"}, #name))

ze_device_handle_t FindDevice(const polydev_device_info& info) {
  std::array<ze_driver_handle_t, 16> drivers{};
  uint32_t driver_count = drivers.size();
  FUNCTION(zeDriverGet)(&driver_count, drivers.data());
  for (ze_driver_handle_t driver : std::span(drivers).first(driver_count)) {
    std::array<ze_device_handle_t, 256> devices{};
    uint32_t count = devices.size();
    FUNCTION(zeDeviceGet)(driver, &count, devices.data());
    for (ze_device_handle_t device : std::span(devices).first(count)) {
      ze_device_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES,
                                           .type = ZE_DEVICE_TYPE_GPU};
      FUNCTION(zeDeviceGetProperties)(device, &properties);
      if (std::memcmp(properties.uuid.id, info.uuid, sizeof info.uuid) == 0) return device;
    }
  }
  throw Error(POLYDEV_UNAVAILABLE, "the loader has no device with this UUID");
}

// A barrier after each command keeps them in order.
class LevelZero final : public Raw {
 public:
  LevelZero(const Stream& stream, const sample::Image& image)
      : list_(static_cast<ze_command_list_handle_t>(stream.native())) {
    auto* context = static_cast<ze_context_handle_t>(stream.device().native());
    if (!image.bytes.empty()) {
      const ze_module_desc_t module_desc = {
          .stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
          .format = image.format == "spirv" ? ZE_MODULE_FORMAT_IL_SPIRV : ZE_MODULE_FORMAT_NATIVE,
          .inputSize = image.bytes.size(),
          .pInputModule = reinterpret_cast<const uint8_t*>(image.bytes.data())};
      ze_module_handle_t module = nullptr;
      FUNCTION(zeModuleCreate)(context, FindDevice(*stream.device().properties().info),
                               &module_desc, &module, nullptr);
      const ze_kernel_desc_t kernel_desc = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC,
                                            .pKernelName = "scramble"};
      FUNCTION(zeKernelCreate)(module, &kernel_desc, &kernel_);
    }
    const ze_event_pool_desc_t pool_desc = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                            .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                                            .count = 1};
    ze_event_pool_handle_t pool = nullptr;
    FUNCTION(zeEventPoolCreate)(context, &pool_desc, 0U, nullptr, &pool);
    const ze_event_desc_t event_desc = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC,
                                        .signal = ZE_EVENT_SCOPE_FLAG_HOST};
    FUNCTION(zeEventCreate)(pool, &event_desc, &event_);
  }

  void Copy(uint64_t to, uint64_t from, uint64_t size, uint32_t /*flags*/) override {
    static const auto copy = FUNCTION(zeCommandListAppendMemoryCopy);
    copy(list_, AsPointer(to), AsPointer(from), size, nullptr, 0U, nullptr);
    Barrier(nullptr);
  }

  void Launch(uint64_t address) override {
    static const auto set_size = FUNCTION(zeKernelSetGroupSize);
    static const auto set = FUNCTION(zeKernelSetArgumentValue);
    static const auto launch = FUNCTION(zeCommandListAppendLaunchKernel);
    const uint8_t key = 1;
    const uint64_t size = 1;
    const ze_group_count_t groups = {1, 1, 1};
    set_size(kernel_, 1U, 1U, 1U);
    set(kernel_, 0U, sizeof address, &address);
    set(kernel_, 1U, sizeof key, &key);
    set(kernel_, 2U, sizeof size, &size);
    launch(list_, kernel_, &groups, nullptr, 0U, nullptr);
    Barrier(nullptr);
  }

  void Finish() override {
    static const auto wait = FUNCTION(zeEventHostSynchronize);
    static const auto reset = FUNCTION(zeEventHostReset);
    Barrier(event_);
    wait(event_, UINT64_MAX);
    reset(event_);
  }

 private:
  void Barrier(ze_event_handle_t signal) {
    static const auto barrier = FUNCTION(zeCommandListAppendBarrier);
    barrier(list_, signal, 0U, nullptr);
  }

  ze_command_list_handle_t list_;
  ze_kernel_handle_t kernel_ = nullptr;
  ze_event_handle_t event_ = nullptr;
};

[[maybe_unused]] const bool added = AddRawDriver<LevelZero>("level_zero");

}  // namespace

}  // namespace polydev::bench
