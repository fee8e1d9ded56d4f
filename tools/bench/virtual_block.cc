#include "tools/bench/virtual_block.h"

#include <cstdio>
#include <mutex>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#define VMA_IMPLEMENTATION
#define VMA_STATIC_VULKAN_FUNCTIONS 0
#define VMA_DYNAMIC_VULKAN_FUNCTIONS 0
#include <vma/vk_mem_alloc.h>

namespace polydev::bench {

struct VirtualBlockPlayer::State {
  std::mutex mutex;
  VmaVirtualBlock block = nullptr;
  std::vector<VmaVirtualAllocation> live;
};

VirtualBlockPlayer::VirtualBlockPlayer(const replay::Trace& trace)
    : trace_(trace), state_(std::make_unique<State>()) {
  const VmaVirtualBlockCreateInfo info = {.size = uint64_t{1} << 40};
  if (vmaCreateVirtualBlock(&info, &state_->block) != VK_SUCCESS)
    throw std::runtime_error("vmaCreateVirtualBlock failed");
  state_->live.resize(trace.slots);
}

VirtualBlockPlayer::~VirtualBlockPlayer() {
  ReleaseAll();
  vmaDestroyVirtualBlock(state_->block);
}

void VirtualBlockPlayer::Play(size_t begin, size_t end) {
  auto& [mutex, block, live] = *state_;
  VmaVirtualAllocationCreateInfo info = {};
  for (const replay::Step& step : std::span(trace_.steps).subspan(begin, end - begin)) {
    const std::lock_guard guard(mutex);
    if (!step.allocates) {
      vmaVirtualFree(block, std::exchange(live[step.slot], nullptr));
      continue;
    }
    // Rounded sizes keep every offset aligned, which is faster here than asking for an alignment.
    info.size = (step.bytes + 255) / 256 * 256;
    VkDeviceSize offset = 0;
    if (info.size != 0 &&
        vmaVirtualAllocate(block, &info, &live[step.slot], &offset) != VK_SUCCESS) {
      throw std::runtime_error("vmaVirtualAllocate failed");
    }
  }
}

void VirtualBlockPlayer::ReleaseAll() {
  for (VmaVirtualAllocation& allocation : state_->live)
    vmaVirtualFree(state_->block, std::exchange(allocation, nullptr));
}

}  // namespace polydev::bench
