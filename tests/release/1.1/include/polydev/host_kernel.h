// Kernels that are plain C functions, and the two module formats that hold them.
#ifndef POLYDEV_HOST_KERNEL_H_
#define POLYDEV_HOST_KERNEL_H_

#include <polydev/types.h>

// The image is the bytes of a shared object, which exports its kernels with POLYDEV_EXPORT.
#define POLYDEV_FORMAT_HOST_ELF "host-elf"
// The image is an array of polydev_host_kernel_entry, for kernels inside the calling program.
#define POLYDEV_FORMAT_HOST_FUNCTIONS "host-functions"

// A value's bytes (aligned to 16) or a range of memory, valid until the kernel returns.
typedef struct polydev_host_arg {
  void* data;
  uint64_t size;
} polydev_host_arg;

// Called once for each launch, on any thread, and covers the whole grid. It must not call Polydev.
// Any result but POLYDEV_OK is an error in the stream's queued work.
typedef polydev_status (*polydev_host_kernel)(const polydev_grid* grid,
                                              const polydev_host_arg* args, uint32_t arg_count);

typedef struct polydev_host_kernel_entry {
  const char* name;
  polydev_host_kernel function;
} polydev_host_kernel_entry;

#endif  // POLYDEV_HOST_KERNEL_H_
