// Bad arguments, and drivers that fail.
#include <thread>

#include "tests/support/every_device.h"

namespace polydev::test {
namespace {

using namespace std::chrono_literals;

TEST(Arguments, ANullWhereOneIsNotAllowedIsNamed) {
  const polydev_api& api = Api();
  const Event event = Event::Create();
  polydev_device* device = nullptr;
  polydev_buffer* buffer = nullptr;
  polydev_kernel* kernel = nullptr;
  polydev_module* module = nullptr;
  const polydev_module_desc no_format = {.size = sizeof no_format};
  polydev_buffer_info info = {.size = sizeof info};
  const auto names = [](polydev_status status, const std::string& name) {
    ExpectStatus(POLYDEV_INVALID_ARGUMENT, status, {name + "` is NULL"});
  };
  names(api.backend_count(nullptr), "polydev_backend_count: `count");
  names(api.backend_describe(0, nullptr), "info");
  names(api.diagnose(nullptr, nullptr), "visit");
  names(api.place_parse("cpu", nullptr), "place");
  names(api.device_find("cpu", nullptr), "device");
  names(api.device_get(nullptr, 0, &device), "type");
  names(api.device_count("cpu", nullptr), "count");
  names(api.device_describe(nullptr, nullptr), "properties");
  names(api.device_capability(nullptr, 0, nullptr, nullptr), "name");
  names(api.device_current(nullptr), "device");
  names(api.device_memory(nullptr, nullptr, nullptr), "free_bytes");
  names(api.device_raw_memory(nullptr, nullptr), "raw");
  names(api.device_native(nullptr, nullptr), "context");
  names(api.device_vendor_table(nullptr, "x", nullptr, nullptr), "table");
  names(api.stream_create(nullptr, nullptr), "stream");
  names(api.stream_describe(nullptr, nullptr), "info");
  names(api.stream_default(nullptr, nullptr), "stream");
  names(api.stream_current(nullptr, nullptr), "stream");
  names(api.stream_wait_event(nullptr, nullptr, 0), "event");
  names(api.stream_native(nullptr, nullptr), "native");
  names(api.stream_wrap(nullptr, nullptr), "stream");
  names(api.event_create(nullptr, nullptr), "event");
  names(api.event_record(nullptr, nullptr, 0), "event");
  names(api.event_query(nullptr), "event");
  names(api.event_synchronize(nullptr, 0), "event");
  names(api.event_elapsed(event.get(), event.get(), nullptr), "nanoseconds");
  names(api.event_native(event.get(), nullptr), "native");
  names(api.event_wrap(nullptr, nullptr), "event");
  names(api.buffer_create(nullptr, &buffer), "desc");
  names(api.buffer_view(nullptr, 0, 0, &buffer), "buffer");
  names(api.buffer_describe(nullptr, &info), "buffer");
  names(api.module_load(&no_format, &module), "format");
  names(api.kernel_find(nullptr, "k", &kernel), "module");
  names(api.fill(nullptr, polydev_at_host(&info), 1, nullptr, 1, 0), "pattern");
  names(api.call_host(nullptr, nullptr, nullptr, nullptr, 0), "function");
  names(api.call_native(nullptr, nullptr, nullptr, nullptr, nullptr, 0, 0), "function");
  ExpectStatus(POLYDEV_INVALID_ARGUMENT, api.launch(nullptr, nullptr, nullptr, nullptr, 0, 0),
               {"is NULL"});
  api.stream_release(nullptr);
  api.buffer_retain(nullptr);
}

TEST(Arguments, UnknownFlagsAreRefusedAndTheCallbackIsStillReleased) {
  const polydev_api& api = Api();
  const Event event = Event::Create();
  int bytes[2] = {};
  int released = 0;
  const auto release = [](void* count) { ++*static_cast<int*>(count); };
  const polydev_buffer_desc desc = {.size = sizeof desc, .flags = 64};
  auto* buffer = reinterpret_cast<polydev_buffer*>(&released);
  const auto refused = [](polydev_status status) {
    ExpectStatus(POLYDEV_INVALID_ARGUMENT, status, {"flags 0x40"});
  };
  refused(api.copy(nullptr, polydev_at_host(&bytes[0]), polydev_at_host(&bytes[1]), 4,
                   64 | POLYDEV_COPY_READ_NOW));
  refused(api.fill(nullptr, polydev_at_host(bytes), 4, "x", 1, 64));
  refused(api.launch(nullptr, nullptr, nullptr, nullptr, 0, 64));
  refused(api.event_record(event.get(), nullptr, 64));
  refused(api.stream_wait_event(nullptr, event.get(), 64));
  refused(
      api.call_host(nullptr, [](void*) -> polydev_status { return 0; }, release, &released, 64));
  refused(api.call_native(
      nullptr, [](void*, void*) -> polydev_status { return 0; }, release, &released, nullptr, 0,
      64));
  refused(api.buffer_create(&desc, &buffer));
  ExpectError(POLYDEV_INVALID_ARGUMENT, [] { Event::Create(64); }, {"flags 0x40"});
  EXPECT_EQ(released, 2);
  EXPECT_EQ(buffer, nullptr);
}

TEST(Arguments, StructsOfOlderAndNewerHeadersWork) {
  polydev_buffer* made = nullptr;
  struct {
    polydev_buffer_desc desc;
    uint64_t later;
  } newer = {{.size = sizeof newer, .bytes = 5}, 0};
  Check(Api().buffer_create(&newer.desc, &made));
  EXPECT_EQ(Buffer::Adopt(made).size(), 5);
  newer.later = 1;
  ExpectStatus(POLYDEV_UNSUPPORTED, Api().buffer_create(&newer.desc, &made), {"this release"});

  const polydev_buffer_desc older = {
      .size = offsetof(polydev_buffer_desc, host_memory), .bytes = 6, .host_memory = &made};
  Check(Api().buffer_create(&older, &made));
  const Buffer buffer = Buffer::Adopt(made);
  polydev_buffer_info info = {.size = offsetof(polydev_buffer_info, address), .address = 77};
  Check(Api().buffer_describe(made, &info));
  EXPECT_EQ(info.bytes, 6);
  EXPECT_EQ(info.address, 77);

  info.size = 0;
  ExpectStatus(POLYDEV_INVALID_ARGUMENT, Api().buffer_describe(made, &info), {"`info->size` is 0"});
}

TEST(Messages, BelongToTheThread) {
  ExpectError(POLYDEV_UNAVAILABLE, [] { Device("first"); });
  std::jthread([] {
    EXPECT_STREQ(Api().last_error(), "");
    ExpectError(POLYDEV_UNAVAILABLE, [] { Device("second"); });
  }).join();
  ExpectMentions(Api().last_error(), {"'first'"});
}

class Faults : public testing::TestWithParam<std::string> {
 protected:
  static Device Start(const std::string& faults) {
    UseSim(2, GetParam());
    SetEnv("POLYDEV_SIM_FAULTS", faults);
    return Device("sim:1");
  }
};
INSTANTIATE_TEST_SUITE_P(, Faults, testing::Values("", "stream"), [](const auto& hidden) {
  return hidden.param.empty() ? "native_streams" : "emulated_streams";
});

TEST_P(Faults, AMessageNamesTheCallThePlaceTheCauseAndTheVendorsCode) {
  const Device device = Start("device_open:fail@1,mem_alloc:oom");
  ExpectError(POLYDEV_FAILED, [&] { Buffer::Allocate(device, 1); },
              {"polydev_buffer_create: sim:1: the hook device_open failed: a fault injected",
               "(vendor code 999)"});
  ExpectError(POLYDEV_OUT_OF_MEMORY, [&] { Buffer::Uncached(device, 1); }, {"a fault injected"});
  EXPECT_EQ(Download(Upload(device, Bytes{1})), Bytes{1});
}

TEST_P(Faults, AFailedCopyIsReportedOnceAndSkipsWhatFollows) {
  const Device device = Start("copy:fail@2");
  {
    const Buffer buffer = Upload(device, Bytes{1});
    Stream().Copy(buffer, "\2", 1);
    Stream().Fill(buffer, 1, uint8_t{3});
    Stream::Default(device).Copy(buffer, Upload(Device("cpu"), Bytes{4}), 1);
    ExpectError(POLYDEV_FAILED, [&] { device.Synchronize(); }, {"sim:1", "injected into copy"});
    EXPECT_EQ(Download(buffer), Bytes{1});
  }
  ExpectSimIsClean();
}

TEST_P(Faults, ALostDeviceStaysLostReleasesEverythingAndSparesTheOthers) {
  const Device device = Start("fill:lost");
  const Stream neighbour = Stream::Create(Device("sim:0"));
  const auto data = std::make_shared<int>();
  {
    const Stream stream = Stream::Create(device);
    const Buffer buffer = stream.Allocate(1);
    const Gate gate(stream);
    stream.Fill(buffer, 1, 'x');
    stream.CallHost([data] { ADD_FAILURE(); });
    neighbour.Wait(stream);
    gate.Open();
    for (int ask = 0; ask < 2; ++ask)
      ExpectError(POLYDEV_DEVICE_LOST, [&] { stream.Synchronize(); },
                  {"sim:1 is lost", "new process"});
    ExpectError(POLYDEV_DEVICE_LOST, [&] { stream.Copy(buffer, "x", 1); });
    ExpectError(POLYDEV_DEVICE_LOST, [&] { Buffer::Allocate(device, 1); });
    ExpectError(POLYDEV_DEVICE_LOST, [&] { Stream::Create(device); });
  }
  ExpectError(POLYDEV_FAILED, [&] { neighbour.Synchronize(); }, {"sim:0", "an awaited event"});
  neighbour.Synchronize();
  EXPECT_EQ(Download(Upload(Device("sim:0"), Bytes{1})), Bytes{1});
  ExpectError(POLYDEV_DEVICE_LOST, [&] { device.Synchronize(); });
  EXPECT_EQ(data.use_count(), 1);
  EXPECT_TRUE(Allocator(device).EmptyCache());
  for (const char* name : {"pages", "events", "streams", "violations"})
    EXPECT_EQ(SimCount(device, name), 0) << name;
}

TEST_P(Faults, AHangingHookIsATimeoutAndHoldsUpNothingElse) {
  const Device device = Start("fill:hang");
  {
    const Stream stream = Stream::Create(device);
    stream.Fill(Buffer::Allocate(device, 1), 1, 'x');
    ExpectError(POLYDEV_TIMED_OUT, [&] { stream.Synchronize(kMoment); });
  }
  EXPECT_EQ(Download(Upload(device, Bytes{1})), Bytes{1});
  ExpectError(POLYDEV_TIMED_OUT, [&] { device.Synchronize(1ms); });
}

TEST(FailingQueries, LeaveTheWorkPending) {
  UseSim(1);
  SetEnv("POLYDEV_SIM_FAULTS", "event_query:fail@1,event_query:fail@2,stream_query:fail@2");
  const Device device("sim");
  {
    const Stream stream = Stream::Create(device);
    const Gate gate(stream);
    stream.Fill(Buffer::Uncached(device, 1), 1, 'x');
    ExpectError(POLYDEV_FAILED, [&] { stream.Synchronize(); }, {"the hook stream_query"});
    EXPECT_FALSE(stream.Record().Query());
    EXPECT_EQ(SimCount(device, "allocations"), 1);
  }
  ExpectSimIsClean();
}

TEST(FailingEvents, NeverLetMemoryBeFreedUnderQueuedWork) {
  UseSim(1);
  SetEnv("POLYDEV_LOG", "error");
  SetEnv("POLYDEV_SIM_FAULTS", "event_record:oom@1,event_record:oom@2,event_record:oom@3");
  const Device device("sim");
  Stream stream = Stream::Create(device);
  const Gate gate(stream);
  stream.Fill(Buffer::Uncached(device, 1), 1, 'x');
  EXPECT_EQ(SimCount(device, "allocations"), 1);
  const std::jthread opener([&] {
    EXPECT_TRUE(Eventually([&] { return SimCount(device, "event_record") == 3; }));
    gate.Open();
  });
  stream = {};
  ExpectSimIsClean();
}

}  // namespace
}  // namespace polydev::test
