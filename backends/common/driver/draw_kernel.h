// The modules of draw_kernel.cl, which the build makes.
#ifndef POLYDEV_BACKENDS_COMMON_DRIVER_DRAW_KERNEL_H_
#define POLYDEV_BACKENDS_COMMON_DRIVER_DRAW_KERNEL_H_

#include <polydev/philox.h>
#include <string_view>

namespace polydev::backend::driver {

inline constexpr uint32_t kNarrowKinds = (2 << POLYDEV_DRAW_NORMAL_F32) - 1;
inline constexpr uint32_t kAllKinds = (2 << POLYDEV_DRAW_NORMAL_F64) - 1;

extern const std::string_view kDrawSource;  // OpenCL C.
extern const std::string_view kDrawPtx;     // Empty if the build had no compiler for it.

}  // namespace polydev::backend::driver

#endif  // POLYDEV_BACKENDS_COMMON_DRIVER_DRAW_KERNEL_H_
