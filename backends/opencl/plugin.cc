// Every OpenCL device that has shared virtual memory.

#include "backends/common/driver/plugin.h"
#include <array>
#include <cstring>
#include <vector>
#include "backends/common/driver/draw_kernel.h"
#include "backends/opencl/device.h"

namespace polydev::backend::opencl {
namespace {

// Empty if there are none, which OpenCL reports as an error.
template <class Item, class Function, class... Args>
std::vector<Item> List(const Function& function, Args... args) {
  cl_uint count = 0;
  if (function.Try(args..., 0U, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Item> items(count);
  function(args..., count, items.data(), nullptr);
  return items;
}

template <class Value>
Value Ask(cl_device_id device, cl_device_info what) {
  return Info<Value>(Api::clGetDeviceInfo, device, what);
}

class Driver final : public driver::Driver {
 public:
  Driver() {
    Api::Load();
    const auto platforms = List<cl_platform_id>(Api::clGetPlatformIDs);
    if (platforms.empty())
      throw Failure(POLYDEV_UNAVAILABLE, "no driver: the OpenCL loader finds no platform");
    std::string unfit;
    for (cl_platform_id platform : platforms) {
      for (cl_device_id device :
           List<cl_device_id>(Api::clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
        if ((Ask<cl_device_svm_capabilities>(device, CL_DEVICE_SVM_CAPABILITIES) &
             CL_DEVICE_SVM_COARSE_GRAIN_BUFFER) != 0) {
          devices_.push_back(device);
        } else {
          unfit += "; " + Ask<std::string>(device, CL_DEVICE_NAME) + " lacks it";
        }
      }
    }
    if (devices_.empty())
      throw Failure(POLYDEV_UNAVAILABLE,
                    "no device: OpenCL finds none with shared virtual memory" + unfit);
  }

  uint32_t device_count() const override { return devices_.size(); }

  void Describe(uint32_t ordinal, polydev_device_info& info) override {
    cl_device_id device = devices_[ordinal];
    SetText(info.name, Ask<std::string>(device, CL_DEVICE_NAME));
    info.total_memory = Ask<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE);
    info.max_allocation = Ask<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    info.alignment = kAlignment;
    info.compute_units = Ask<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS);
    const auto extensions = Ask<std::string>(device, CL_DEVICE_EXTENSIONS);
    if (extensions.find("cl_khr_device_uuid") != std::string::npos) {
      std::memcpy(info.uuid,
                  Ask<std::array<cl_uchar, CL_UUID_SIZE_KHR>>(device, CL_DEVICE_UUID_KHR).data(),
                  sizeof info.uuid);
    }
    if (extensions.find("cl_khr_pci_bus_info") != std::string::npos) {
      const auto pci = Ask<cl_device_pci_bus_info_khr>(device, CL_DEVICE_PCI_BUS_INFO_KHR);
      SetText(info.pci_address,
              driver::PciAddress(pci.pci_domain, pci.pci_bus, pci.pci_device, pci.pci_function));
    }
  }

  driver::Offer OfferOf(uint32_t ordinal) override {
    cl_device_id device = devices_[ordinal];
    std::string formats = Ask<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) != 0 ? "opencl-c" : "";
    if (Ask<std::string>(device, CL_DEVICE_IL_VERSION).find("SPIR-V") != std::string::npos)
      formats += formats.empty() ? "spirv" : ",spirv";
    return {.pattern_sizes = 1 | 2 | 4 | 8 | 16,
            .kernel_formats = formats,
            .host_function = true,
            .draw_format = "opencl-c",
            .draw_module = formats.starts_with("opencl-c") ? driver::kDrawSource : "",
            .draw_kinds = Ask<cl_device_fp_config>(device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0
                              ? driver::kAllKinds
                              : driver::kNarrowKinds};
  }

  std::unique_ptr<driver::Device> Open(uint32_t ordinal) override {
    return OpenDevice(devices_[ordinal]);
  }

 private:
  std::vector<cl_device_id> devices_;
};

}  // namespace
}  // namespace polydev::backend::opencl

std::unique_ptr<polydev::backend::driver::Driver> polydev::backend::driver::Start() {
  return std::make_unique<opencl::Driver>();
}

const polydev_plugin* polydev_plugin_v1() {
  static const polydev_plugin plugin = polydev::backend::driver::WithHooks({.name = "opencl"});
  return &plugin;
}
