// What the simulated CUDA and HIP lend the simulated NCCL, as their symbol `simulated_services`.
#ifndef POLYDEV_TESTS_DRIVERS_SERVICES_H_
#define POLYDEV_TESTS_DRIVERS_SERVICES_H_

#include <atomic>
#include <functional>
#include "tests/drivers/memory.h"

namespace polydev::simulated {

struct Services {
  int (*current_device)();
  int (*device_of)(void* stream);
  Lease (*lease)(int device, uint64_t address, uint64_t size);
  void (*push)(void* stream, std::function<void()> step);
  std::atomic<int>* collectives;  // That are running. Every free waits for them.
};

}  // namespace polydev::simulated

#endif  // POLYDEV_TESTS_DRIVERS_SERVICES_H_
