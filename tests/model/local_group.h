// A group of a platform's ranks, inside this process.
#ifndef POLYDEV_TESTS_MODEL_LOCAL_GROUP_H_
#define POLYDEV_TESTS_MODEL_LOCAL_GROUP_H_

#include <array>
#include <chrono>
#include <polydev/polydev.hpp>
#include <string>
#include <vector>

#include "tests/model/platform.h"

namespace polydev::test::model {

// A timeout that a test waits out, and one that never expires in a test that passes.
inline constexpr Timeout kHaste = std::chrono::milliseconds(40);
inline constexpr Timeout kPatience = std::chrono::seconds(150);

// The timeout also bounds the ranks' meeting, for which a loaded machine may need longer. So the
// group gets the shortest timeout, doubling from the one given, with which the ranks do meet.
inline std::vector<Group> LocalGroup(const Platform& platform, Timeout timeout) {
  const std::string& first = platform.places[0];
  if (platform.ranks() == 1) return {Group::World(Device(first))};
  const std::string places = first + "," + platform.places[1].substr(first.find(':') + 1);
  for (;; timeout *= 2) {
    std::array<polydev_group*, 2> made{};
    uint32_t count = 0;
    const polydev_status status =
        Api().group_create_local(places.c_str(), timeout.count(), made.data(), made.size(), &count);
    if (status != POLYDEV_OK && timeout < std::chrono::seconds(20)) continue;
    Check(status);
    std::vector<Group> groups(count);
    for (uint32_t rank = 0; rank < count; ++rank) groups[rank] = Group::Adopt(made[rank]);
    return groups;
  }
}

}  // namespace polydev::test::model

#endif  // POLYDEV_TESTS_MODEL_LOCAL_GROUP_H_
