// What a capture makes, and replays run. It lasts until its last replay has ended.
#ifndef POLYDEV_CORE_GRAPH_PROGRAM_H_
#define POLYDEV_CORE_GRAPH_PROGRAM_H_

#include <polydev/tables/graph.h>
#include <memory>
#include <unordered_map>
#include <vector>
#include "core/allocator/allocator.h"
#include "core/graph/nodes.h"
#include "core/graph/shared_pool.h"
#include "core/stream/resource.h"

namespace polydev::core {

// What a later layer queues before each replay.
class Prelude {
 public:
  virtual ~Prelude() = default;
  virtual void Queue(Stream& stream) = 0;
};

class Program final : public Resource {
 public:
  Program(Device& device, uint64_t pool_id)
      : device_(device), pool_(SharedPool::Of(device, pool_id)) {}

  Device& device() const { return device_; }
  const Pool& pool() const { return pool_->memory(); }
  const Nodes& nodes() const { return nodes_; }

  void Replay(Stream& stream);

  // For its capture, under that one's lock.

  size_t Add(Operation& operation, std::span<const Access> accesses, uint64_t stream,
             std::span<const size_t> before);
  void Keep(Resource& resource);
  // Work from outside the capture, which the first replay follows.
  void Require(const Recorded& record);
  std::unique_ptr<Prelude>& prelude() { return prelude_; }
  void set_native(polydev_plugin_graph* native) { native_ = native; }

 private:
  class ReplayOperation;

  struct EndExpecting {
    void operator()(Allocator* allocator) const { allocator->EndExpecting(); }
  };

  ~Program() override;
  void OnHeldBy(Queue& queue, uint64_t epoch) noexcept override;
  void Destroy() noexcept override;
  void FollowRequired(Stream& stream);
  void Run(Queue& queue) const;

  Device& device_;
  std::vector<std::unique_ptr<Allocator, EndExpecting>> expecting_;  // Outlasts the next two.
  const std::shared_ptr<SharedPool> pool_;
  std::unordered_map<Resource*, Ref<RefCounted>> kept_;
  std::unique_ptr<Prelude> prelude_;
  Nodes nodes_;
  polydev_plugin_graph* native_ = nullptr;
  bool may_block_ = false;
  // The first is its own. The others, which are there only to be observed, own nothing.
  std::vector<Access> accesses_ = {{{.resource = this}, POLYDEV_ARG_READ}};
  std::unordered_map<const Marker*, Recorded> required_;  // It needs the pool's turn.
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_GRAPH_PROGRAM_H_
