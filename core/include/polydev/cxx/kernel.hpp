// Modules, kernels and their arguments.
#ifndef POLYDEV_CXX_KERNEL_HPP_
#define POLYDEV_CXX_KERNEL_HPP_

#include <cstdint>
#include <type_traits>

#include <polydev/cxx/memory.hpp>

namespace polydev {
inline namespace POLYDEV_CXX_RELEASE {

class Kernel : public detail::Handle<Kernel, polydev_kernel, &polydev_api::kernel_retain,
                                     &polydev_api::kernel_release> {};

class Module : public detail::Handle<Module, polydev_module, &polydev_api::module_retain,
                                     &polydev_api::module_release> {
 public:
  static Module Load(Device device, const std::string& format, const void* image,
                     uint64_t image_size) {
    auto desc = Sized<polydev_module_desc>();
    desc.device = device.get();
    desc.format = detail::CString(format);
    desc.image = image;
    desc.image_size = image_size;
    return Make(Api().module_load, &desc);
  }

  Kernel Find(const std::string& name) const {
    polydev_kernel* kernel = nullptr;
    Check(Api().kernel_find(get(), detail::CString(name), &kernel));
    return Kernel::Adopt(kernel);
  }
};

// A grid of one dimension.
inline polydev_grid Grid(uint32_t blocks = 1, uint32_t threads = 1) {
  return {{blocks, 1, 1}, {threads, 1, 1}, 0};
}

// Arguments borrow what they are made from, so make them in the call that takes them.
template <class T>
polydev_arg Value(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>, "a kernel is given the value's bytes");
  return {POLYDEV_ARG_VALUE, 0, polydev_at_host(static_cast<const void*>(&value)), sizeof(T)};
}
inline polydev_arg Reads(Pointer at, uint64_t bytes) { return {POLYDEV_ARG_READ, 0, at, bytes}; }
inline polydev_arg Writes(Pointer at, uint64_t bytes) { return {POLYDEV_ARG_WRITE, 0, at, bytes}; }
inline polydev_arg Updates(Pointer at, uint64_t bytes) {
  return {POLYDEV_ARG_READ_WRITE, 0, at, bytes};
}
inline polydev_arg Reads(const Buffer& buffer) { return Reads(buffer, buffer.size()); }
inline polydev_arg Writes(const Buffer& buffer) { return Writes(buffer, buffer.size()); }
inline polydev_arg Updates(const Buffer& buffer) { return Updates(buffer, buffer.size()); }

}  // namespace POLYDEV_CXX_RELEASE
}  // namespace polydev

#endif  // POLYDEV_CXX_KERNEL_HPP_
