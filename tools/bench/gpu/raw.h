// The baseline of the figures on a device: its vendor's driver, called directly.
#ifndef POLYDEV_TOOLS_BENCH_GPU_RAW_H_
#define POLYDEV_TOOLS_BENCH_GPU_RAW_H_

#include <functional>
#include <map>
#include <memory>
#include <polydev/polydev.hpp>
#include <string>
#include "tools/sample/sample.h"

namespace polydev::bench {

class Raw {
 public:
  Raw() = default;
  Raw(const Raw&) = delete;
  Raw& operator=(const Raw&) = delete;
  virtual ~Raw() = default;

  // These queue work in order. `flags` are those of the hook `copy`.
  virtual void Copy(uint64_t to, uint64_t from, uint64_t size, uint32_t flags) = 0;
  // The sample's `scramble`, on one byte and with one thread.
  virtual void Launch(uint64_t address) = 0;
  virtual void Finish() = 0;

  // Empty unless the driver has a stream-ordered allocator.
  std::function<void(uint64_t size)> allocate_and_free;
};

// By backend. Each makes the device current for good, as a framework does, and frees nothing. The
// image may be empty.
using MakeRaw = std::unique_ptr<Raw> (*)(const Stream& stream, const sample::Image& image);
std::map<std::string, MakeRaw>& RawDrivers();

template <class Driver>
bool AddRawDriver(const char* backend) noexcept {
  RawDrivers()[backend] = [](const Stream& stream,
                             const sample::Image& image) -> std::unique_ptr<Raw> {
    return std::make_unique<Driver>(stream, image);
  };
  return true;
}

// From the first of the libraries that the backend has loaded.
void* FindSymbol(std::initializer_list<const char*> sonames, const char* name);

// A function whose result must be 0.
template <class Function>
struct Checked {
  Checked(const char* its_name, void* address)
      : name(its_name), function(reinterpret_cast<Function>(address)) {}

  template <class... Args>
  void operator()(Args... args) const {
    if (const auto result = function(args...); result != 0)
      throw Error(POLYDEV_FAILED, std::string(name) + " gave " + std::to_string(result));
  }

  const char* name;
  Function function;
};

inline void* AsPointer(uint64_t address) { return reinterpret_cast<void*>(address); }

}  // namespace polydev::bench

#endif  // POLYDEV_TOOLS_BENCH_GPU_RAW_H_
