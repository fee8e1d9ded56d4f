// Making groups from other groups, and inside one process.
#ifndef POLYDEV_CORE_COLLECTIVE_CREATE_H_
#define POLYDEV_CORE_COLLECTIVE_CREATE_H_

#include <span>
#include <string_view>
#include <vector>
#include "core/collective/group.h"

namespace polydev::core {

// `ranks` are global, and this rank is among them.
Ref<Group> CreateSubgroup(Group& parent, Device& device, std::span<const uint32_t> ranks,
                          uint64_t timeout_ns);

std::vector<Ref<Group>> CreateLocalGroups(std::string_view places, uint32_t capacity,
                                          uint64_t timeout_ns);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_CREATE_H_
