// Modules of host kernels (see polydev/host_kernel.h), and their launches.
#ifndef POLYDEV_BACKENDS_COMMON_HOST_MODULE_H_
#define POLYDEV_BACKENDS_COMMON_HOST_MODULE_H_

#include <polydev/host_kernel.h>
#include <polydev/tables/kernel.h>

#include <cstddef>
#include <map>
#include <span>
#include <string>

namespace polydev::backend {

inline constexpr const char* kHostFormats =
    POLYDEV_FORMAT_HOST_ELF "," POLYDEV_FORMAT_HOST_FUNCTIONS;

#if defined(__x86_64__)
inline constexpr const char* kHostArchitecture = "x86_64";
#else
inline constexpr const char* kHostArchitecture = "aarch64";
#endif

class HostModule {
 public:
  explicit HostModule(const polydev_plugin_module_desc& desc);
  HostModule(const HostModule&) = delete;
  HostModule& operator=(const HostModule&) = delete;
  ~HostModule();

  // Throws if there is none.
  polydev_host_kernel Find(const std::string& name) const;

 private:
  void LoadElf(std::span<const std::byte> image);
  void LoadFunctions(std::span<const std::byte> image);
  std::string ElfPath() const;

  std::map<std::string, polydev_host_kernel> functions_;
  int file_ = -1;
  void* library_ = nullptr;
};

// Calls a kernel on this thread, and throws its failure. Each memory argument's `address` must be a
// host pointer. Allocates nothing.
void RunHostKernel(polydev_host_kernel kernel, const polydev_grid& grid,
                   std::span<const polydev_plugin_arg> args);

}  // namespace polydev::backend

#endif  // POLYDEV_BACKENDS_COMMON_HOST_MODULE_H_
