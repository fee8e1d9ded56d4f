// Devices, streams and events. The current stream is the core's, so other code sees PyTorch's.

#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <map>
#include <mutex>
#include "channel.h"
#include "wait.h"

namespace polydev::for_torch {
namespace {

std::vector<Device>& ServedDevices() {
  static auto& devices = *new std::vector<Device>;
  return devices;
}

thread_local c10::DeviceIndex current_index = 0;

// Translates between Polydev's streams and the numbers by which PyTorch names them. PyTorch never
// releases a stream, so, as with CUDA, new streams come in turn from a fixed pool.
class StreamTable {
 public:
  c10::Stream Name(const Stream& stream, c10::DeviceIndex index) {
    c10::StreamId id = 0;
    if (stream != Stream::Default(DeviceAt(index))) {
      const std::lock_guard guard(mutex_);
      id = reinterpret_cast<c10::StreamId>(stream.get());
      named_.emplace(id, stream);
    }
    return c10::Stream(c10::Stream::UNSAFE, {kDeviceType, index}, id);
  }

  Stream Find(c10::Stream stream) {
    if (stream.id() == 0) return Stream::Default(DeviceAt(stream.device_index()));
    const std::lock_guard guard(mutex_);
    TORCH_CHECK(named_.contains(stream.id()), stream, " does not exist");
    return named_.at(stream.id());
  }

  Stream Next(c10::DeviceIndex index, bool high) {
    const std::lock_guard guard(mutex_);
    Pool& pool = pools_[{index, high}];
    Stream& stream = pool.streams.at(pool.taken++ % pool.streams.size());
    if (!stream)
      stream =
          Stream::Create(DeviceAt(index), high ? POLYDEV_PRIORITY_HIGH : POLYDEV_PRIORITY_NORMAL);
    return stream;
  }

 private:
  struct Pool {
    std::array<Stream, 32> streams;
    size_t taken = 0;
  };

  std::mutex mutex_;
  std::map<c10::StreamId, Stream> named_;
  std::map<std::pair<c10::DeviceIndex, bool>, Pool> pools_;
};

StreamTable& NamedStreams() {
  static auto& streams = *new StreamTable;
  return streams;
}

// PyTorch's interface to a type of device: the current device, streams and events.
class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return kDeviceType; }
  c10::DeviceIndex deviceCount() const noexcept override { return DeviceCount(); }
  c10::Device getDevice() const override { return {kDeviceType, current_index}; }
  void setDevice(c10::Device device) const override { current_index = IndexOr(device.index()); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    current_index = device.index();
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {kDeviceType, std::exchange(current_index, IndexOr(device.index()))};
  }
  void synchronizeDevice(c10::DeviceIndex index) const override {
    Channel::WaitUntilQueued({kDeviceType, IndexOr(index)});
    WaitFor(DeviceAt(index));
  }

  c10::Stream getStream(c10::Device device) const override {
    return NamedStreams().Name(Stream::Current(DeviceAt(device.index())), IndexOr(device.index()));
  }
  c10::Stream getDefaultStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::DEFAULT, {kDeviceType, IndexOr(device.index())});
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool high) const override {
    const c10::DeviceIndex index = IndexOr(device.index());
    return NamedStreams().Name(NamedStreams().Next(index, high), index);
  }
  c10::Stream getNewStream(c10::Device device, int priority) const override {
    return getStreamFromGlobalPool(device, priority < 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    const c10::Stream previous = getStream(stream.device());
    StreamOf(stream).MakeCurrent();
    return previous;
  }
  void* getStreamNativeHandle(c10::Stream stream) const override {
    return StreamOf(stream).native();
  }
  bool queryStream(const c10::Stream& stream) const override { return StreamOf(stream).Query(); }
  void synchronizeStream(const c10::Stream& stream) const override { WaitFor(StreamOf(stream)); }
  bool isStreamCapturing(const c10::Stream& stream) const override {
    return StreamOf(stream).capturing();
  }
  void recordDataPtrOnStream(const c10::DataPtr& memory, const c10::Stream& stream) const override {
    if (polydev_buffer* buffer = BufferOf(memory))
      Check(Api().buffer_record_use(buffer, StreamOf(stream).get()));
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex /*index*/,
              c10::EventFlag flag) const override {
    if (*event == nullptr)
      *event = new Event(
          Event::Create(flag == c10::EventFlag::BACKEND_DEFAULT ? POLYDEV_EVENT_TIMING : 0));
    StreamOf(stream).Record(EventOf(*event));
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Event*>(event);
  }
  void block(void* event, const c10::Stream& stream) const override {
    if (event != nullptr) StreamOf(stream).Wait(EventOf(event));
  }
  bool queryEvent(void* event) const override { return event == nullptr || EventOf(event).Query(); }
  void synchronizeEvent(void* event) const override {
    if (event != nullptr) WaitFor(EventOf(event));
  }
  double elapsedTime(void* start, void* end, c10::DeviceIndex /*index*/) const override {
    TORCH_CHECK(start != nullptr && end != nullptr, "both events must have been recorded");
    synchronizeEvent(start);
    synchronizeEvent(end);
    return std::chrono::duration<double, std::milli>(
               EventOf(end).TimeSince(EventOf(start)).value_or(Timeout()))
        .count();
  }

 private:
  static const Event& EventOf(void* event) { return *static_cast<Event*>(event); }
};

}  // namespace

c10::DeviceIndex DeviceCount() { return static_cast<c10::DeviceIndex>(ServedDevices().size()); }

c10::DeviceIndex IndexOr(c10::DeviceIndex index) {
  TORCH_CHECK(index < DeviceCount(), "there is no device ", c10::Device(kDeviceType, index),
              "; its backend has ", ServedDevices().size());
  return index < 0 ? current_index : index;
}

Device DeviceAt(c10::DeviceIndex index) { return ServedDevices().at(IndexOr(index)); }
Stream StreamOf(c10::Stream stream) { return NamedStreams().Find(stream); }

void RegisterDevices(const std::string& backend) {
  const uint32_t count =
      std::min<uint32_t>(Device::Count(backend), std::numeric_limits<c10::DeviceIndex>::max());
  for (uint32_t index = 0; index < count; ++index) ServedDevices().emplace_back(backend, index);
  c10::impl::registerDeviceGuard(kDeviceType, new Guard);
}

}  // namespace polydev::for_torch
