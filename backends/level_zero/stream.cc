#include "backends/level_zero/stream.h"

#include <cmath>
#include "backends/common/driver/marked_stream.h"
#include "backends/common/host_memory.h"
#include "backends/level_zero/module.h"

namespace polydev::backend::level_zero {
namespace {

class Event final : public driver::Event {
 public:
  Event(const Card& card, Context& context)
      : card_(card), context_(context), slot_(context.TakeSlot()) {}
  Event(const Card& card, Context& context, ze_event_handle_t native, bool owned)
      : card_(card), context_(context), slot_{native, nullptr}, owned_(owned) {}

  ~Event() override {
    Quietly([&] {
      if (slot_.timestamp != nullptr) context_.PutSlot(slot_);
      if (owned_) Api::zeEventDestroy(slot_.event);
    });
  }

  bool Done() override { return Api::zeEventQueryStatus.Unless(ZE_RESULT_NOT_READY, slot_.event); }

  // The counter has few bits, so it takes the shorter way round.
  int64_t NanosecondsSince(const driver::Event& start) const override {
    const uint64_t ticks = *slot_.timestamp - *static_cast<const Event&>(start).slot_.timestamp;
    const uint32_t unused_bits = (64 - card_.properties.timestampValidBits) % 64;
    const int64_t signed_ticks = static_cast<int64_t>(ticks << unused_bits) >> unused_bits;
    return std::llround(static_cast<double>(signed_ticks) * 1e9 /
                        static_cast<double>(card_.properties.timerResolution));
  }

  void* native() const override { return slot_.event; }
  const Context::Slot& slot() const { return slot_; }
  const Context& context() const { return context_; }

 private:
  const Card& card_;
  Context& context_;
  const Context::Slot slot_;
  const bool owned_ = false;
};

// A list's commands may overlap, so a barrier follows each. It has no events to wait for, since it
// would then wait for those alone.
class Stream final : public driver::MarkedStream {
 public:
  Stream(const Card& card, Context& context, ze_command_list_handle_t list, bool owned,
         bool exposed)
      : MarkedStream(list, exposed), card_(card), context_(context), list_(list), owned_(owned) {}

  ~Stream() override {
    if (owned_) Quietly([&] { Api::zeCommandListDestroy(list_); });
  }

  void Copy(uint64_t to, uint64_t from, uint64_t size, uint32_t /*flags*/) override {
    InTurn([&] {
      Api::zeCommandListAppendMemoryCopy(list_, AsPointer(to), AsPointer(from), size, nullptr, 0U,
                                         nullptr);
    });
  }

  void Fill(uint64_t address, uint64_t size, const void* pattern, uint32_t pattern_size) override {
    InTurn([&] {
      Api::zeCommandListAppendMemoryFill(list_, AsPointer(address), pattern, pattern_size, size,
                                         nullptr, 0U, nullptr);
    });
  }

  void Launch(driver::Kernel& kernel, const polydev_grid& grid,
              std::span<const polydev_plugin_arg> args) override {
    InTurn([&] { AppendLaunch(list_, kernel, grid, args); });
  }

  bool Wait(const driver::Event& event) override {
    const auto& ours = static_cast<const Event&>(event);
    if (&ours.context() != &context_) return false;
    InTurn([&] { AppendWait(ours.slot().event); });
    return true;
  }

 private:
  void AppendBarrier(ze_event_handle_t signal = nullptr) {
    Api::zeCommandListAppendBarrier(list_, signal, 0U, nullptr);
  }
  void AppendWait(ze_event_handle_t event) {
    Api::zeCommandListAppendWaitOnEvents(list_, 1U, &event);
  }

  template <class Append>
  void InTurn(const Append& append) {
    const auto lock = Queueing();
    if (exposed()) AppendBarrier();
    append();
    AppendBarrier();
  }

  std::shared_ptr<driver::Event> Mark(bool timed) override {
    auto event = std::make_shared<Event>(card_, context_);
    if (timed) {
      if (exposed()) AppendBarrier();
      Api::zeCommandListAppendWriteGlobalTimestamp(list_, event->slot().timestamp, nullptr, 0U,
                                                   nullptr);
    }
    AppendBarrier(event->slot().event);
    return event;
  }

  const Card& card_;
  Context& context_;
  ze_command_list_handle_t list_;
  const bool owned_;
};

}  // namespace

std::unique_ptr<driver::Stream> MakeStream(const Card& card, Context& context,
                                           ze_command_list_handle_t list, bool owned,
                                           bool exposed) {
  return std::make_unique<Stream>(card, context, list, owned, exposed);
}

std::shared_ptr<driver::Event> WrapEvent(const Card& card, Context& context,
                                         ze_event_handle_t event, bool owned) {
  return std::make_shared<Event>(card, context, event, owned);
}

}  // namespace polydev::backend::level_zero
