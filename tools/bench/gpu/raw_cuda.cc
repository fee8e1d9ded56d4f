#include <cuda.h>
#include <cudaTypedefs.h>
#include <polydev/plugin.h>
#include "tools/bench/gpu/raw.h"

namespace polydev::bench {
namespace {

void* Find(const char* name, int version) {
  void* address = nullptr;
  const Checked<PFN_cuGetProcAddress_v12000> get(
      name, FindSymbol({"libcuda.so.1"}, "cuGetProcAddress_v2"));
  get(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
  return address;
}

#define FUNCTION(member, name, version) \
  const Checked<PFN_##name##_v##version> member { #name, Find(#name, version) }

class Cuda final : public Raw {
 public:
  Cuda(const Stream& stream, const sample::Image& image)
      : stream_(static_cast<CUstream>(stream.native())) {
    push_(static_cast<CUcontext>(stream.device().native()));
    if (!image.bytes.empty()) {
      CUmodule module = nullptr;
      load_(&module, image.bytes.c_str(), 0U, nullptr, nullptr);
      find_(&kernel_, module, "scramble");
    }
    allocate_and_free = [this](uint64_t size) {
      CUdeviceptr address = 0;
      allocate_(&address, size, stream_);
      free_(address, stream_);
    };
  }

  void Copy(uint64_t to, uint64_t from, uint64_t size, uint32_t flags) override {
    if (flags == POLYDEV_COPY_FROM_HOST) upload_(to, AsPointer(from), size, stream_);
    if (flags == POLYDEV_COPY_TO_HOST) download_(AsPointer(to), from, size, stream_);
    if (flags == 0) copy_(to, from, size, stream_);
  }

  void Launch(uint64_t address) override {
    uint8_t key = 1;
    uint64_t size = 1;
    void* args[] = {&address, &key, &size};
    launch_(kernel_, 1U, 1U, 1U, 1U, 1U, 1U, 0U, stream_, &args[0], nullptr);
  }

  void Finish() override { synchronize_(stream_); }

 private:
  FUNCTION(push_, cuCtxPushCurrent, 4000);
  FUNCTION(load_, cuModuleLoadDataEx, 2010);
  FUNCTION(find_, cuModuleGetFunction, 2000);
  FUNCTION(launch_, cuLaunchKernel, 4000);
  FUNCTION(upload_, cuMemcpyHtoDAsync, 3020);
  FUNCTION(download_, cuMemcpyDtoHAsync, 3020);
  FUNCTION(copy_, cuMemcpyDtoDAsync, 3020);
  FUNCTION(allocate_, cuMemAllocAsync, 11020);
  FUNCTION(free_, cuMemFreeAsync, 11020);
  FUNCTION(synchronize_, cuStreamSynchronize, 2000);
  CUstream stream_;
  CUfunction kernel_ = nullptr;
};

[[maybe_unused]] const bool added = AddRawDriver<Cuda>("cuda");

}  // namespace

}  // namespace polydev::bench
