#include <hip/hip_runtime_api.h>
#include <polydev/plugin.h>
#include "tools/bench/gpu/raw.h"

namespace polydev::bench {
namespace {

void* Find(const char* name) {
  return FindSymbol({"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"}, name);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FUNCTION(member, name) \
  const Checked<decltype(&name)> member { #name, Find(#name) }
// NOLINTEND(bugprone-macro-parentheses)

class Hip final : public Raw {
 public:
  Hip(const Stream& stream, const sample::Image& image)
      : image_(image.bytes), stream_(static_cast<hipStream_t>(stream.native())) {
    set_device_(static_cast<int>(reinterpret_cast<intptr_t>(stream.device().native())));
    if (!image.bytes.empty()) {
      hipModule_t module = nullptr;
      load_(&module, image_.data());
      find_(&kernel_, module, "scramble");
    }
    allocate_and_free = [this](uint64_t size) {
      void* address = nullptr;
      allocate_(&address, size, stream_);
      free_(address, stream_);
    };
  }

  void Copy(uint64_t to, uint64_t from, uint64_t size, uint32_t flags) override {
    if (flags == POLYDEV_COPY_FROM_HOST) upload_(AsPointer(to), AsPointer(from), size, stream_);
    if (flags == POLYDEV_COPY_TO_HOST) download_(AsPointer(to), AsPointer(from), size, stream_);
    if (flags == 0) copy_(AsPointer(to), AsPointer(from), size, stream_);
  }

  void Launch(uint64_t address) override {
    uint8_t key = 1;
    uint64_t size = 1;
    void* args[] = {&address, &key, &size};
    launch_(kernel_, 1U, 1U, 1U, 1U, 1U, 1U, 0U, stream_, &args[0], nullptr);
  }

  void Finish() override { synchronize_(stream_); }

 private:
  FUNCTION(set_device_, hipSetDevice);
  FUNCTION(load_, hipModuleLoadData);
  FUNCTION(find_, hipModuleGetFunction);
  FUNCTION(launch_, hipModuleLaunchKernel);
  FUNCTION(upload_, hipMemcpyHtoDAsync);
  FUNCTION(download_, hipMemcpyDtoHAsync);
  FUNCTION(copy_, hipMemcpyDtoDAsync);
  FUNCTION(free_, hipFreeAsync);
  FUNCTION(synchronize_, hipStreamSynchronize);
  const Checked<hipError_t (*)(void**, size_t, hipStream_t)> allocate_{"hipMallocAsync",
                                                                       Find("hipMallocAsync")};
  const std::string image_;
  hipStream_t stream_;
  hipFunction_t kernel_ = nullptr;
};

[[maybe_unused]] const bool added = AddRawDriver<Hip>("rocm");

}  // namespace

}  // namespace polydev::bench
