// The part of NCCL's interface that RCCL shares. Neither's header is needed.
#ifndef POLYDEV_BACKENDS_COMMON_DRIVER_NCCL_H_
#define POLYDEV_BACKENDS_COMMON_DRIVER_NCCL_H_

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>
#include "backends/common/library.h"

namespace polydev::backend::driver {

// clang-format off
#define POLYDEV_NCCL_FUNCTIONS(X) \
  X(version, ncclGetVersion, int*) \
  X(unique_id, ncclGetUniqueId, Id*) \
  X(init_blocking, ncclCommInitRank, void**, int, Id, int) \
  X(destroy, ncclCommDestroy, void*) \
  X(abort, ncclCommAbort, void*) \
  X(state, ncclCommGetAsyncError, void*, int*) \
  X(group_start, ncclGroupStart) \
  X(group_end, ncclGroupEnd) \
  X(all_reduce, ncclAllReduce, const void*, void*, size_t, int, int, void*, void*) \
  X(reduce, ncclReduce, const void*, void*, size_t, int, int, int, void*, void*) \
  X(broadcast, ncclBroadcast, const void*, void*, size_t, int, int, void*, void*) \
  X(all_gather, ncclAllGather, const void*, void*, size_t, int, void*, void*) \
  X(reduce_scatter, ncclReduceScatter, const void*, void*, size_t, int, int, void*, void*) \
  X(send, ncclSend, const void*, size_t, int, int, void*, void*) \
  X(receive, ncclRecv, void*, size_t, int, int, void*, void*)
// clang-format on

struct Nccl {
  static constexpr int kInProgress = 7;
  static constexpr int kFirstWithAverage = 21003;  // And with bfloat16.
  static constexpr int kFirstNonBlocking = 21400;

  struct Id {
    std::array<char, 128> bytes;
  };

  // As in the first version that has it.
  struct Config {
    size_t size = sizeof(Config);
    unsigned magic = 0xcafebeef;
    unsigned version = kFirstNonBlocking;
    int blocking = 0;
    int padding = INT_MIN;  // Later versions read it as a member that is unset.
  };

  // The process's one copy. Throws unavailable.
  static const Nccl& Load(const char* soname);

  // For Symbol.
  [[noreturn]] static void Fail(int result, const char* name);
  static void Forget(int /*result*/) {}

#define POLYDEV_DECLARE_NCCL(member, name, ...) Symbol<Nccl, int (*)(__VA_ARGS__)> member;
  POLYDEV_NCCL_FUNCTIONS(POLYDEV_DECLARE_NCCL)
#undef POLYDEV_DECLARE_NCCL
  Symbol<Nccl, int (*)(void**, int, Id, int, Config*)> init;  // May be absent.
  int version_code = 0;
};

}  // namespace polydev::backend::driver

#endif  // POLYDEV_BACKENDS_COMMON_DRIVER_NCCL_H_
