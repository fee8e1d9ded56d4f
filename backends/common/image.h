// Checks of a module's image, for drivers that take no size and would read past a file that was cut
// short. Each throws invalid argument.
#ifndef POLYDEV_BACKENDS_COMMON_IMAGE_H_
#define POLYDEV_BACKENDS_COMMON_IMAGE_H_

#include <cstdint>
#include <string_view>

namespace polydev::backend {

// `kind` names the format in the error.
void CheckElf(std::string_view image, uint16_t machine, const char* kind);
void CheckCudaFatbin(std::string_view image);
// One code object, or clang's bundle of several.
void CheckAmdCodeObject(std::string_view image);
void CheckSpirv(std::string_view image);

}  // namespace polydev::backend

#endif  // POLYDEV_BACKENDS_COMMON_IMAGE_H_
