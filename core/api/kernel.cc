#include <polydev/kernel.h>

#include "core/api/arguments.h"
#include "core/api/call.h"
#include "core/kernel/launch.h"

using namespace polydev::core;

polydev_status polydev_module_load(const polydev_module_desc* desc, polydev_module** module) {
  return Call(
      __func__,
      [&] {
        NotNull(module, "module");
        const polydev_module_desc given = ReadDesc(desc);
        CheckFlags(given.flags);
        const auto image =
            Array(static_cast<const std::byte*>(given.image), given.image_size, "image");
        *module = GiveOut(
            MakeRef<Module>(DeviceOrCurrent(given.device), NotNull(given.format, "format"), image));
      },
      module);
}

void polydev_module_retain(polydev_module* module) { RetainHandle(module); }
void polydev_module_release(polydev_module* module) { ReleaseHandle(__func__, module); }

polydev_status polydev_kernel_find(polydev_module* module, const char* name,
                                   polydev_kernel** kernel) {
  return Call(
      __func__,
      [&] {
        NotNull(kernel, "kernel");
        *kernel = GiveOut(MakeRef<Kernel>(Required(module, "module"), NotNull(name, "name")));
      },
      kernel);
}

void polydev_kernel_retain(polydev_kernel* kernel) { RetainHandle(kernel); }
void polydev_kernel_release(polydev_kernel* kernel) { ReleaseHandle(__func__, kernel); }

polydev_status polydev_launch(polydev_stream* stream, polydev_kernel* kernel,
                              const polydev_grid* grid, const polydev_arg* args, uint32_t arg_count,
                              uint32_t flags) {
  return Call(__func__, [&] {
    CheckFlags(flags);
    LaunchKernel(FromHandle(stream), Required(kernel, "kernel"), *NotNull(grid, "grid"),
                 Args(args, arg_count, "args"));
  });
}
