#include "core/graph/shared_pool.h"

#include <map>
#include <utility>

namespace polydev::core {
namespace {

struct ById {
  Lock lock;
  std::map<std::pair<const Device*, uint64_t>, std::weak_ptr<SharedPool>> pools;
  size_t size_after_sweep = 0;
};
constinit PerProcess<ById> by_id;

}  // namespace

std::shared_ptr<SharedPool> SharedPool::Of(Device& device, uint64_t id) {
  if (id == 0) return std::make_shared<SharedPool>(device);
  ById& all = by_id.Get();
  const std::lock_guard guard(all.lock);
  if (all.pools.size() > 2 * all.size_after_sweep) {  // So that a call's average cost is constant.
    std::erase_if(all.pools, [](const auto& entry) { return entry.second.expired(); });
    all.size_after_sweep = all.pools.size();
  }
  std::shared_ptr<SharedPool> pool = all.pools[{&device, id}].lock();
  if (!pool) all.pools[{&device, id}] = pool = std::make_shared<SharedPool>(device);
  return pool;
}

}  // namespace polydev::core
