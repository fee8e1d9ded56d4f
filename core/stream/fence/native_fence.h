// A fence that is a plugin's event.
#ifndef POLYDEV_CORE_STREAM_FENCE_NATIVE_FENCE_H_
#define POLYDEV_CORE_STREAM_FENCE_NATIVE_FENCE_H_

#include <atomic>
#include <cstdint>
#include <utility>

#include "core/base/recycled.h"
#include "core/stream/fence/fence.h"
#include "core/stream/fence/past.h"
#include "core/stream/fence/ticket.h"

namespace polydev::core {

class NativeFence final : public Fence, public Recycled<NativeFence> {
 public:
  // Makes a fence that has no event yet.
  explicit NativeFence(Device& device) : Fence(&device) {}

  static Ref<Fence> Record(Device& device, polydev_plugin_stream* stream, uint32_t flags,
                           Past past = {});
  static Ref<Fence> Wrap(Device& device, void* native, uint32_t flags);

  // For a fence that a worker will record. The ticket is set before any other thread can see the
  // fence. Before the worker reaches the ticket it calls HandOver, or else waits until the stream's
  // work has ended.
  void set_ticket(Ticket ticket) { ticket_ = std::move(ticket); }
  void HandOver(polydev_plugin_stream* stream, uint32_t flags, Past past);

  const Past* past() const override { return past_.empty() ? nullptr : &past_; }
  bool is_borrowed() const override { return borrowed_; }
  bool Done() override;
  bool WaitOnHost(const Deadline& deadline) override;
  bool WaitForHandover(const Deadline& deadline) override { return ticket_.Wait(deadline); }

 private:
  ~NativeFence() override;

  void Adopt(polydev_status status, const char* hook, polydev_plugin_event* event);
  // Takes a query hook's answer, and returns whether the work has ended.
  bool Settle(polydev_status status, const char* hook, polydev_status outcome);

  std::atomic<bool> done_ = false;
  bool borrowed_ = false;
  Ticket ticket_;
  Past past_;
};

// Returns the outcome that a query hook gave. Throws if the driver could not be asked.
polydev_status CheckQuery(Device& device, polydev_status status, const char* hook,
                          polydev_status outcome);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_FENCE_NATIVE_FENCE_H_
