// One rank's end of a group.
#ifndef POLYDEV_CORE_COLLECTIVE_GROUP_H_
#define POLYDEV_CORE_COLLECTIVE_GROUP_H_

#include <memory>
#include <span>
#include <vector>
#include "core/collective/host_engine.h"
#include "core/collective/native_engine.h"
#include "core/stream/turns.h"

namespace polydev::core {

// Its operations record their use of it, so it lasts until they have ended.
class Group final : public Resource, public Quarantined {
 public:
  // Chooses and connects the engines, with all other ranks.
  Group(Device& device, Bootstrap& bootstrap);

  const Membership& members() const { return members_; }
  Device& device() const { return device_; }
  const char* engine_name() const { return native_ ? native_->name() : host_->name(); }
  const std::string& address() const { return address_; }

  // Throws after a fork or a failure.
  void RequireUsable() const;
  void Fail(const Error& error) noexcept;

  // Null unless the plugin's library runs the operation.
  NativeEngine* NativeFor(const Collective& operation) const {
    return native_ && native_->Supports(operation) ? native_.get() : nullptr;
  }
  bool is_native() const { return native_ != nullptr; }
  // On the calling thread, and through pinned memory where that is needed.
  void RunOnHost(std::span<const Collective> operations) {
    RunOnHost(operations, members_.timeout_ns);
  }
  void RunOnHost(std::span<const Collective> operations, uint64_t timeout_ns);
  // Null if the ranks are on several hosts, and only the plugin's library connects them.
  HostEngine* host() const { return host_.get(); }

  // Each is made at its first use, under the turns' lock. A native stream cannot wait for the host
  // without blocking its caller, so on such a device the host engine has the second, which is the
  // host's.
  Stream& own_stream();
  Stream& host_stream();
  Turns& turns() { return turns_; }
  Recorded last_captured;  // It needs that lock too.

 private:
  ~Group() override;
  void Destroy() noexcept override;

  const uint32_t generation_ = Generation();
  Device& device_;
  const Membership members_;
  const std::string address_;
  const std::shared_ptr<Health> health_ = std::make_shared<Health>();
  std::unique_ptr<HostEngine> host_;
  std::shared_ptr<NativeEngine> native_;
  Turns turns_;
  Ref<Stream> own_stream_;
  Ref<Stream> host_stream_;
  Lock staging_lock_;
  Ref<Stream> copier_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_GROUP_H_
