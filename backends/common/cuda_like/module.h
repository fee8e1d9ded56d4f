// Modules and kernels. See basics.h.
#ifndef POLYDEV_BACKENDS_COMMON_CUDA_LIKE_MODULE_H_
#define POLYDEV_BACKENDS_COMMON_CUDA_LIKE_MODULE_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <vector>
#include "backends/common/arguments.h"
#include "backends/common/cuda_like/basics.h"
#include "backends/common/driver/objects.h"
#include "backends/common/library.h"

namespace polydev::backend::cuda_like {

template <class Api>
class Kernel final : public driver::Kernel {
 public:
  explicit Kernel(typename Api::Function function)
      : function_(function), sizes_(Api::ParameterSizes(function)) {}

  // The device must be current.
  void Launch(typename Api::Stream stream, const polydev_grid& grid,
              std::span<const polydev_plugin_arg> args) {
    std::array<void*, POLYDEV_MAX_ARGS> values;
    for (size_t i = 0; i < args.size(); ++i) values[i] = const_cast<void*>(BytesOf(args[i]));
    if (sizes_) {
      Check(args, *sizes_);
    } else {
      // The driver reads as many as the kernel has. If some are missing, better zeroes than a
      // crash.
      static constinit std::array<std::byte, POLYDEV_MAX_VALUE_BYTES> zeroes{};
      std::fill(values.begin() + static_cast<ptrdiff_t>(args.size()), values.end(), zeroes.data());
    }
    Api::CheckGrid(grid);
    if (grid.shared_bytes > shared_bytes_.load(std::memory_order_acquire)) [[unlikely]]
      AllowSharedBytes(grid.shared_bytes);
    Api::launch(function_, grid.blocks[0], grid.blocks[1], grid.blocks[2], grid.threads[0],
                grid.threads[1], grid.threads[2], grid.shared_bytes, stream, values.data(),
                nullptr);
  }

 private:
  static void Check(std::span<const polydev_plugin_arg> args, const std::vector<size_t>& sizes) {
    if (args.size() != sizes.size()) RefuseArgumentCount(args.size(), sizes.size());
    for (size_t i = 0; i < args.size(); ++i) {
      if (SizeOf(args[i]) != sizes[i]) [[unlikely]] {
        RefuseArgument(i, "has " + std::to_string(SizeOf(args[i])) +
                              " bytes, but the kernel takes " + std::to_string(sizes[i]));
      }
    }
  }

  void AllowSharedBytes(uint32_t bytes) {
    const std::lock_guard guard(mutex_);
    if (bytes <= shared_bytes_) return;
    Api::AllowSharedBytes(function_, bytes);
    shared_bytes_ = bytes;
  }

  const typename Api::Function function_;
  const std::optional<std::vector<size_t>> sizes_;  // If the driver tells.
  std::mutex mutex_;
  std::atomic<uint32_t> shared_bytes_ = 0;  // The most that it has been allowed.
};

template <class Api>
class Module final : public driver::Module {
 public:
  Module(typename Api::Context context, std::string_view format, std::string_view image)
      : context_(context), image_(image) {
    const UnsafeScope<Api> scope(context_);
    module_ = Api::LoadModule(format, image_);
  }

  ~Module() override {
    Quietly([&] {
      const UnsafeScope<Api> scope(context_);
      Api::module_unload(module_);
    });
  }

  std::unique_ptr<driver::Kernel> Find(const char* name) override {
    const UnsafeScope<Api> scope(context_);
    typename Api::Function function = nullptr;
    if (!Api::module_find.Unless(Api::kNotFound, &function, module_, name)) {
      throw Failure(POLYDEV_UNAVAILABLE,
                    std::string("the module has no kernel '") + name +
                        "'; a C++ kernel's name is mangled unless it is extern \"C\"",
                    Api::kNotFound);
    }
    return std::make_unique<Kernel<Api>>(function);
  }

 private:
  const typename Api::Context context_;
  const std::string image_;  // It ends in NUL, and lasts for a driver that loads lazily.
  typename Api::Module module_;
};

}  // namespace polydev::backend::cuda_like

#endif  // POLYDEV_BACKENDS_COMMON_CUDA_LIKE_MODULE_H_
