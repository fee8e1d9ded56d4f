#include "backends/opencl/device.h"

#include <array>
#include <map>
#include <mutex>
#include "backends/common/host_memory.h"
#include "backends/opencl/module.h"
#include "backends/opencl/stream.h"

namespace polydev::backend::opencl {
namespace {

cl_context NewContext(cl_device_id device) {
  const std::array<cl_context_properties, 3> properties = {
      CL_CONTEXT_PLATFORM,
      reinterpret_cast<cl_context_properties>(
          Info<cl_platform_id>(Api::clGetDeviceInfo, device, CL_DEVICE_PLATFORM)),
      0};
  return Create(Api::clCreateContext, properties.data(), 1U, &device, nullptr, nullptr);
}

class Device final : public driver::Device {
 public:
  explicit Device(cl_device_id device)
      : device_(device), context_(NewContext(device)), mapper_(NewQueue()) {}

  uint64_t Allocate(uint64_t size) override {
    void* memory = Api::clSVMAlloc.Raw(context_.get(), CL_MEM_READ_WRITE, size, 0U);
    if (memory == nullptr)
      throw Failure(POLYDEV_OUT_OF_MEMORY, "clSVMAlloc refused " + std::to_string(size) + " bytes");
    return AsAddress(memory);
  }

  void Free(uint64_t address) override { Api::clSVMFree.Raw(context_.get(), AsPointer(address)); }

  // A mapped buffer that the driver has put in host memory is OpenCL's pinned memory.
  void* AllocatePinned(uint64_t size) override {
    constexpr uint64_t kWanted = 256;
    Mapping mapping = {Buffer(Create(Api::clCreateBuffer, context_.get(), CL_MEM_ALLOC_HOST_PTR,
                                     size + kWanted - 1, nullptr))};
    mapping.start =
        Create(Api::clEnqueueMapBuffer, mapper_.get(), mapping.buffer.get(), CL_TRUE,
               CL_MAP_READ | CL_MAP_WRITE, 0U, size + kWanted - 1, 0U, nullptr, nullptr);
    void* aligned = AsPointer((AsAddress(mapping.start) + kWanted - 1) / kWanted * kWanted);
    const std::lock_guard guard(mutex_);
    mappings_.emplace(aligned, std::move(mapping));
    return aligned;
  }

  void FreePinned(void* memory) override {
    const std::lock_guard guard(mutex_);
    const Mapping& mapping = mappings_.at(memory);
    Api::clEnqueueUnmapMemObject(mapper_.get(), mapping.buffer.get(), mapping.start, 0U, nullptr,
                                 nullptr);
    Api::clFinish(mapper_.get());
    mappings_.erase(memory);
  }

  bool CopiesInOrder(void* /*memory*/) override { return true; }

  std::unique_ptr<driver::Stream> NewStream(int32_t /*priority*/) override {
    return MakeStream(context_.get(), NewQueue(), true, false);
  }

  std::unique_ptr<driver::Stream> WrapStream(void* native, bool owned) override {
    auto* queue = static_cast<cl_command_queue>(native);
    if (Info<cl_context>(Api::clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT) != context_.get() ||
        (Info<cl_command_queue_properties>(Api::clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES) &
         CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {
      throw Failure(POLYDEV_INVALID_ARGUMENT,
                    "the native stream must be an in-order queue of the device's native context");
    }
    return MakeStream(context_.get(), queue, owned, true);
  }

  std::shared_ptr<driver::Event> WrapEvent(void* native, bool owned) override {
    return MakeEvent(static_cast<cl_event>(native), owned);
  }

  void* native_context() const override { return context_.get(); }

  std::unique_ptr<driver::Module> Load(std::string_view format, std::string_view image) override {
    return LoadModule(context_.get(), device_, format, image);
  }

 private:
  using Buffer = Owned<cl_mem, Api::clReleaseMemObject>;
  struct Mapping {
    Buffer buffer;
    void* start;
  };

  cl_command_queue NewQueue() const {
    const std::array<cl_queue_properties, 3> properties = {CL_QUEUE_PROPERTIES,
                                                           CL_QUEUE_PROFILING_ENABLE, 0};
    return Create(Api::clCreateCommandQueueWithProperties, context_.get(), device_,
                  properties.data());
  }

  cl_device_id device_;
  const Owned<cl_context, Api::clReleaseContext> context_;
  const Owned<cl_command_queue, Api::clReleaseCommandQueue> mapper_;
  std::mutex mutex_;
  std::map<void*, Mapping> mappings_;
};

}  // namespace

std::unique_ptr<driver::Device> OpenDevice(cl_device_id device) {
  return std::make_unique<Device>(device);
}

}  // namespace polydev::backend::opencl
