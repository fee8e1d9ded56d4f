#include "core/stream/native_queue.h"

#include "core/base/settings.h"
#include "core/registry/host_table.h"
#include "core/stream/native_marker.h"

namespace polydev::core {
namespace {

class NativeQueue final : public Queue {
 public:
  template <class Hook>
  NativeQueue(Device& device, const char* name, const Hook& hook) : Queue(device) {
    polydev_plugin_stream* stream = nullptr;
    device.Check(hook(device.Open(), &stream), name);
    if (stream == nullptr) device.Fail(POLYDEV_FAILED, "the hook ", name, " gave a NULL stream");
    set_handle(stream);
  }

  void Enqueue(Operation& operation) override { operation.Run(*this); }

  bool CatchUp() override {
    if (paused())
      device().Fail(POLYDEV_UNSUPPORTED,
                    "only the host can do it, and the driver captures this stream");
    if (const Progress progress = Query(); progress.idle && !progress.failure) return true;
    const Ref<Marker> marker = Mark(0);
    Block(*marker, "the stream's earlier work");
    device().RequireUsable();
    return marker->failure() == nullptr;
  }

  void Follow(const Ref<Marker>& marker) override {
    // The driver may not know of it.
    if (const Error* failure = marker->failure(); failure != nullptr && marker->aborted())
      Poison(*failure);
    if (marker->handle() != nullptr && &marker->device().backend() == &device().backend()) {
      const polydev_status status =
          table().stream_wait_event(device().handle(), handle(), marker->handle());
      if (status != POLYDEV_UNSUPPORTED) {
        device().Check(status, "stream_wait_event");
        Keep(marker);
        return;
      }
      TakeHookReport(status);
    }
    Block(*marker, "an event of " + marker->device().Label());
    TakeOverFailure(*marker);
  }

  void CallHost(const Ref<HostCall>& call) override {
    const polydev_host_function_table& calls = device().tables().host_function;
    if (!Has(calls)) {
      if (CatchUp()) Invoke(*call);
      return;
    }
    device().Check(
        calls.call(device().handle(), handle(), HostCall::InvokeForPlugin, call.get(), 0), "call");
    Keep(call);
  }

  void Keep(Ref<RefCounted> object) noexcept override { HoldLazily(std::move(object)); }

  Progress Query() override {
    polydev_status outcome = POLYDEV_NOT_READY;
    const polydev_status status = table().stream_query(device().handle(), handle(), &outcome);
    outcome = CheckQuery(device(), status, "stream_query", outcome);
    if (outcome == POLYDEV_OK || outcome == POLYDEV_NOT_READY)
      return {.idle = outcome == POLYDEV_OK};
    return {.idle = true, .failure = device().Failure(outcome, "queued work")};
  }

 private:
  const polydev_stream_table& table() const { return device().tables().stream; }

  void Block(Marker& marker, std::string_view what) const {
    const Deadline deadline(GetSettings().timeout_ns);
    if (marker.Wait(deadline)) return;
    device().Fail(POLYDEV_TIMED_OUT, "this call has to wait on the host for ", what,
                  ", which did not end within ", deadline.Describe(), " (POLYDEV_TIMEOUT)");
  }

  Ref<Marker> Record(uint32_t flags) override {
    return NativeMarker::Record(device(), handle(), flags);
  }

  void Resume() override {
    device().Check(table().stream_resume(device().handle(), handle()), "stream_resume");
  }

  void OnFinish() noexcept override {
    device().CleanUp("stream_destroy", [this](polydev_plugin_device* owner) {
      return table().stream_destroy(owner, handle());
    });
  }
};

}  // namespace

Ref<Queue> MakeNativeQueue(Device& device, int32_t priority) {
  const polydev_plugin_stream_desc desc = {.size = sizeof desc, .priority = priority};
  return MakeRef<NativeQueue>(device, "stream_create", [&](auto* owner, auto** stream) {
    return device.tables().stream.stream_create(owner, &desc, stream);
  });
}

Ref<Queue> WrapNativeQueue(Device& device, void* native, uint32_t flags) {
  return MakeRef<NativeQueue>(device, "wrap_stream", [&](auto* owner, auto** stream) {
    return device.tables().interop.wrap_stream(owner, native, flags, stream);
  });
}

}  // namespace polydev::core
