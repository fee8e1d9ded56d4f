// A capture. It always notes the operations and their order; with the graph table it also hands
// each to the driver's capture, and replays are then the driver's.
//
// Its lock comes after any queue's, so under it no queue is called and nothing is released.
#ifndef POLYDEV_CORE_GRAPH_RECORDING_H_
#define POLYDEV_CORE_GRAPH_RECORDING_H_

#include <atomic>
#include <optional>
#include <string>
#include <vector>
#include "core/device/frees.h"
#include "core/graph/program.h"
#include "core/stream/capture.h"

namespace polydev::core {

class Recording final : public Capture {
 public:
  static Ref<Recording> Begin(Stream& stream, uint32_t mode, uint64_t pool_id);

  // Both end it, also if the first throws.
  Ref<Program> End();
  void GiveUp() noexcept;

  uint64_t pool_id() const override { return pool_id_; }
  void Add(Lane& lane, Operation& operation, std::span<const Access> accesses) override;
  void Name(Lane& lane, Resource& resource) override;
  void Follow(Stream& stream, const Recorded& record) override;
  [[noreturn]] void Refuse(std::string_view why) override;

  // Calls `use` with the program's prelude, under the lock.
  template <class Use>
  auto WithPrelude(const Use& use) {
    const std::lock_guard guard(lock_);
    RequireSound();
    return use(program_->prelude());
  }

 private:
  // How far each branch has come before some point, and the nodes that come right before it.
  struct Position {
    struct Tail {
      size_t branch;
      uint64_t step;
      size_t node;
    };

    uint64_t StepsOf(size_t branch) const { return branch < steps.size() ? steps[branch] : 0; }
    void Merge(const Position& other);

    std::vector<uint64_t> steps;  // Joining the capture is a branch's first.
    std::vector<Tail> tails;
  };
  class Branch;
  class Point;

  Recording(Device& device, uint32_t mode, uint64_t pool_id);

  Branch& AddBranch(Stream& stream);
  void Prepare(Branch& branch, Resource& resource);
  void NoteUse(Branch& branch, Resource& resource, uint64_t epoch);
  void Wait(Branch& branch, const Point& point);
  Ref<Marker> Mark(Branch& branch);
  void Spoil(std::string_view why);
  void Stop(bool keep);

  // These need the lock.
  void RequireSound() const;
  std::optional<std::string> FindFault() const;
  void EndNatively(bool keep);

  const uint32_t generation_ = Generation();
  Lock lock_;
  Ref<Program> program_;
  const uint64_t pool_id_;
  std::vector<Ref<Branch>> branches_;  // The first began it.
  std::vector<Ref<Marker>> native_events_;
  std::optional<FreesPaused> frees_paused_;
  bool begun_natively_ = false;
  std::optional<std::string> spoiled_by_;
  std::atomic<bool> ended_ = false;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_GRAPH_RECORDING_H_
