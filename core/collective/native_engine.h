// Collectives through a plugin's table, and the thread that watches them.
#ifndef POLYDEV_CORE_COLLECTIVE_NATIVE_ENGINE_H_
#define POLYDEV_CORE_COLLECTIVE_NATIVE_ENGINE_H_

#include <array>
#include <deque>
#include <memory>
#include <span>
#include <vector>
#include "core/collective/bootstrap.h"
#include "core/collective/health.h"
#include "core/device/frees.h"
#include "core/memory/buffer.h"
#include "core/stream/queue.h"

namespace polydev::core {

class NativeEngine {
 public:
  // Null if the plugin's library is missing. `siblings` are the devices of the group's ranks in
  // this process, if there are several.
  static std::shared_ptr<NativeEngine> Connect(Device& device, Bootstrap& bootstrap,
                                               std::shared_ptr<Health> health,
                                               std::vector<Device*> siblings);

  // Between these, one thread may give operations for several devices.
  class Batch {
   public:
    explicit Batch(Device& device);
    Batch(const Batch&) = delete;
    Batch& operator=(const Batch&) = delete;
    ~Batch();
    void End();

   private:
    Device* device_;
  };

  NativeEngine(Device& device, Membership members, std::shared_ptr<Health> health,
               std::vector<Device*> siblings);

  const char* name() const { return table().engine; }
  // The same on every rank.
  bool Supports(const Collective& operation) const;

  // `Watch` follows once the outermost batch has ended. It returns the marker of their end, which
  // gets the group's failure, as do the device's busy queues.
  void Submit(Queue& queue, std::span<const Collective> operations);
  Ref<Marker> Watch(Queue& queue);
  // In a driver's graph, host functions take its place.
  void SubmitCaptured(Queue& queue, std::span<const Collective> operations);

  // The group is gone, and so is its work.
  void Stop() noexcept { stopping_ = true; }

 private:
  struct Watched {
    Ref<Marker> begin;
    Ref<Marker> end;
    std::vector<std::unique_ptr<FreesPaused>> pauses;
  };
  class Bracket;

  const polydev_collective_table& table() const { return device_.tables().collective; }
  void Run(Queue& queue, polydev_plugin_collective operation);
  void SubmitOne(Queue& queue, const Collective& operation);
  void Serve() noexcept;
  void Look();

  Device& device_;
  const Membership members_;
  const std::shared_ptr<Health> health_;
  const std::vector<Device*> siblings_;
  const Ref<HostCall> bracket_;
  polydev_plugin_communicator* communicator_ = nullptr;
  std::array<uint32_t, POLYDEV_BOOL + 1> reductions_{};
  Ref<Buffer> token_;  // What a barrier reduces.
  std::atomic<bool> stopping_ = false;
  std::atomic<uint64_t> steps_ = 0;  // Of captured operations. It is odd during one.

  Lock lock_;
  std::deque<Watched> watched_;
  // These two wait for the next Watch.
  std::vector<std::unique_ptr<FreesPaused>> pauses_;
  Ref<Marker> begin_;

  // The watching thread's.
  bool aborted_ = false;
  uint64_t seen_steps_ = 0;
  std::optional<Deadline> deadline_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_NATIVE_ENGINE_H_
