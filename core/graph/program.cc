#include "core/graph/program.h"

#include <algorithm>
#include "core/base/log.h"
#include "core/device/frees.h"

namespace polydev::core {

class Program::ReplayOperation final : public PlainOperation<ReplayOperation> {
 public:
  explicit ReplayOperation(const Program& program) : program_(program) {}

  const char* name() const override { return "graph"; }
  void Run(Queue& queue) override { program_.Run(queue); }

 private:
  const Program& program_;
};

Program::~Program() {
  for (const auto& [resource, reference] : kept_) resource->OnKept(false);
  if (native_ == nullptr) return;
  device_.CleanUp("destroy (graph)", [this](polydev_plugin_device* owner) {
    return device_.tables().graph.destroy(owner, native_);
  });
}

void Program::OnHeldBy(Queue& queue, uint64_t epoch) noexcept {
  try {
    for (Allocator* allocator : {&Allocator::Of(device_), &Allocator::PinnedBy(device_)}) {
      expecting_.emplace_back(allocator);
      allocator->ExpectRelease(queue, epoch);
    }
  } catch (const std::bad_alloc&) {
    LogCurrentError("putting off a release");
  }
}

void Program::Destroy() noexcept {
  if (native_ == nullptr) {
    delete this;
  } else {
    WhenFreeingIsAllowed(device_, [this] { delete this; });
  }
}

size_t Program::Add(Operation& operation, std::span<const Access> accesses, uint64_t stream,
                    std::span<const size_t> before) {
  uint64_t bytes = 0;
  for (Access access : accesses) {
    bytes = std::max(bytes, access.range.size);
    if (!Observing() || access.range.size == 0) continue;
    if (access.range.resource != nullptr) access.range.resource = this;
    accesses_.push_back(access);
  }
  may_block_ |= operation.may_block();
  return nodes_.Add(operation, bytes, stream, before);
}

void Program::Keep(Resource& resource) {
  if (kept_.contains(&resource)) return;
  kept_.emplace(&resource, Ref<RefCounted>(&resource));
  resource.OnKept(true);
}

void Program::Require(const Recorded& record) {
  required_.try_emplace(record.point.marker.get(), record);
}

// A failed event fails one replay, as it would fail one stream.
void Program::FollowRequired(Stream& stream) {
  while (!required_.empty()) {
    auto entry = required_.extract(required_.begin());
    try {
      stream.Follow(entry.mapped());
    } catch (const Error&) {
      if (entry.key()->failure() == nullptr) required_.insert(std::move(entry));
      throw;
    }
  }
}

void Program::Replay(Stream& stream) {
  if (&stream.device() != &device_)
    device_.Fail(POLYDEV_INVALID_ARGUMENT, "its graph cannot replay on a stream of ",
                 stream.device().Label());
  if (const Ref<Lane> lane = stream.lane()) lane->capture().Refuse("a replay cannot be captured");
  pool_->InTurn(stream, [&] {
    FollowRequired(stream);
    if (may_block_) stream.UsableQueue().EndEpochOfReleases();
    if (prelude_) prelude_->Queue(stream);
    stream.Submit(ReplayOperation(*this), std::span<const Access>(accesses_));
  });
}

void Program::Run(Queue& queue) const {
  if (native_ != nullptr) {
    device_.Check(device_.tables().graph.launch(device_.handle(), queue.handle(), native_, 0),
                  "launch (graph)");
    return;
  }
  for (Operation* operation : nodes_.operations()) {
    if (Exiting()) [[unlikely]]
      FailExiting();
    operation->Run(queue);
  }
}

}  // namespace polydev::core
