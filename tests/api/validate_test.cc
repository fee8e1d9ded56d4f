// POLYDEV_VALIDATE=1.
#include <sys/mman.h>

#include <array>
#include <bitset>
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "tests/support/every_device.h"

namespace polydev::test {
namespace {

// Findings are logged as well, so each test's body runs in a child whose log can be read.
std::string Validated(const std::function<void()>& body) {
  const Outcome child = Fork([&] {
    SetEnv("POLYDEV_VALIDATE", "1");
    UseSim(2);
    body();
  });
  EXPECT_EQ(child.status, 0) << child.out << child.err;
  return child.err;
}

TEST(Handles, ThatAreStaleAreRefusedEvenAfterNewerObjectsWereMade) {
  const std::string log = Validated([] {
    const Device device("sim");
    polydev_buffer* buffer = Buffer::Allocate(device, 3 * kMiB).get();
    polydev_stream* stream = Stream::Create(device).get();
    polydev_event* event = Event::Create().get();
    const Buffer live = Buffer::Allocate(device, 3 * kMiB);
    const std::vector<Event> newer = {Event::Create(), Event::Create()};
    const polydev_api& api = Api();
    const auto stale = [](polydev_status status, const std::string& was) {
      ExpectStatus(POLYDEV_INVALID_ARGUMENT, status, {"is stale", was});
    };
    stale(api.copy(nullptr, live.At(0), polydev_at(buffer, 0), 1, 0),
          "a buffer of 3 MiB on sim:0, from polydev_buffer_create");
    stale(api.fill(nullptr, polydev_at(buffer, 0), 1, "x", 1, 0), "a buffer");
    stale(api.copy(stream, live.At(0), live.At(1), 1, 0), "of sim:0, from polydev_stream_create");
    stale(api.stream_wait_event(stream, newer[0].get(), 0), "stream");
    stale(api.event_query(event), "an event");
    ExpectError(POLYDEV_INVALID_ARGUMENT,
                [&] { Stream().CallNative({Reads(polydev_at(buffer, 0), 1)}, [](void*) {}); },
                {"is stale"});
    ExpectStatus(POLYDEV_INVALID_ARGUMENT,
                 api.event_query(reinterpret_cast<polydev_event*>(live.get())),
                 {"another kind: a buffer"});
    ExpectStatus(POLYDEV_INVALID_ARGUMENT,
                 api.stream_query(reinterpret_cast<polydev_stream*>(&event)), {"never given out"});
    ExpectStatus(POLYDEV_INVALID_ARGUMENT,
                 api.device_synchronize(reinterpret_cast<polydev_device*>(&event), 0),
                 {"never given out"});
  });
  ExpectMentions(log, {"polydev error: validation: the buffer handle"});
}

TEST(Handles, ThatAreReleasedTwiceAreLoggedAndLeftAlone) {
  const std::string log = Validated([] {
    polydev_buffer* whole = nullptr;
    const Buffer view = [&] {
      const Buffer buffer = Upload(Device("sim"), Bytes{1, 2});
      whole = buffer.get();
      return buffer.View(1, 1);
    }();
    Api().buffer_release(whole);
    EXPECT_EQ(Download(view), Bytes{2});
  });
  ExpectMentions(log, {"is stale"});
}

TEST(Handles, ThatLeakAreListedAtExitButThoseInStaticObjectsAreNot) {
  const std::string log = Validated([] {
    const Device device("sim:1");
    static const Buffer kept = Buffer::Allocate(device, 1);
    Stream::Create(device).MakeCurrent();
    const Range range("loading");
    Api().buffer_retain(Buffer::Allocate(device, 2 * kMiB).get());
    Api().event_retain(Event::Create().get());
  });
  EXPECT_EQ(log,
            "polydev error: validation: 2 handles leaked, never released before exit:\n"
            "  a buffer of 2 MiB on sim:1, from polydev_buffer_create in the range 'loading'\n"
            "  an event, from polydev_event_create in the range 'loading'\n");
}

TEST(Bounds, OfRawPointersAreChecked) {
  Validated([] {
    const Device cpu("cpu");
    const Buffer buffer = Buffer::Allocate(cpu, 100);
    const Buffer raw = Buffer::RawMemory(cpu);
    const Buffer remote = Buffer::Allocate(Device("sim"), 100);
    Stream().Fill(raw.At(buffer.address() + 1), 99, 'x');
    ExpectError(POLYDEV_INVALID_ARGUMENT,
                [&] { Stream().Fill(raw.At(buffer.address() + 1), 100, 'x'); },
                {"'fill'", "only partly in the buffer of 100 bytes"});
    ExpectError(POLYDEV_INVALID_ARGUMENT,
                [&] { Stream().Copy(buffer, raw.At(remote.address()), 1); },
                {"a device's address"});
    void* gone = mmap(nullptr, kMiB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(gone, kMiB / 2);
    ExpectError(POLYDEV_INVALID_ARGUMENT,
                [&] {
                  Stream().Copy(
                      buffer, polydev_at(nullptr, reinterpret_cast<uint64_t>(gone) + kMiB / 2 - 1),
                      2);
                },
                {"not all mapped"});
    cpu.Synchronize();
  });
}

TEST(Races, AreFoundThoughNothingWentWrongAndNameBothOperations) {
  const std::string log = Validated([] {
    const Device device("sim");
    const Stream first = Stream::Create(device);
    const Stream second = Stream::Create(device);
    const Buffer buffer = Buffer::Allocate(device, 100);
    std::atomic<bool> ended = false;
    {
      const Range range("forward");
      first.Fill(buffer.View(10, 50), 50, uint8_t{1});
    }
    first.CallHost([&] { ended = true; });
    ASSERT_TRUE(Eventually([&] { return ended.load(); }));
    Bytes bytes(20);
    ExpectError(POLYDEV_INVALID_STATE, [&] { second.Copy(bytes.data(), buffer.At(50), 20); },
                {"'copy' (operation 1 on stream 2 of sim:0) reads 10 bytes",
                 "'fill' in the range 'forward' (operation 1 on stream 1 of sim:0) writes"});
    const Buffer raw = Buffer::RawMemory(device);
    ExpectError(POLYDEV_INVALID_STATE, [&] { second.Fill(raw.At(buffer.address() + 50), 20, 'x'); },
                {"a race"});
    second.Wait(first);
    second.Copy(bytes.data(), buffer.At(40), 20);
    second.Synchronize();
    EXPECT_EQ(bytes, Bytes(20, 1));
  });
  ExpectMentions(log, {"validation: a race"});
}

TEST(Races, AreFoundThroughRawPointersAndHostAddressesOfABuffer) {
  Validated([] {
    UseFakes({"unified"});
    const Device device("unified");
    const Stream stream = Stream::Create(device);
    const Buffer buffer = Buffer::Allocate(device, 8);
    std::atomic<bool> ended = false;
    stream.Fill(Buffer::RawMemory(device).At(buffer.address()), 8, 'x');
    stream.CallHost([&] { ended = true; });
    ASSERT_TRUE(Eventually([&] { return ended.load(); }));
    ExpectError(POLYDEV_INVALID_STATE, [&] { Stream().Fill(buffer.data(), 8, 'y'); }, {"a race"});
  });
}

TEST(Races, AreNotHiddenByAWaitThatTimedOut) {
  Validated([] {
    const Device device("sim");
    const Stream stream = Stream::Create(device);
    const Buffer buffer = Buffer::Allocate(device, 1);
    const Gate gate(stream);
    stream.Fill(buffer, 1, 'x');
    ExpectError(POLYDEV_TIMED_OUT, [&] { device.Synchronize({}); });
    EXPECT_FALSE(stream.Query());
    EXPECT_FALSE(stream.Record().Query());
    ExpectError(POLYDEV_INVALID_STATE, [&] { Stream().Fill(buffer, 1, 'y'); }, {"a race"});
  });
}

TEST(CorrectPrograms, MayReuseMemoryThatWasReleasedOrThatAHostFunctionHasFreed) {
  EXPECT_EQ(Validated([] {
              const Device device("sim");
              const Stream streams[] = {Stream::Create(device), Stream::Create(device)};
              Bytes host(100);
              for (int i = 0; i < 200; ++i) {
                const Stream& stream = streams[i % 2];
                const Buffer buffer = Buffer::Allocate(device, 100);
                stream.Fill(buffer, 96, int64_t{i} << 40);
                stream.Copy(buffer, &i, sizeof i, POLYDEV_COPY_READ_NOW);
                stream.Copy(host.data(), buffer, 100);
                std::atomic<bool> free = false;
                stream.CallHost([&] { free = true; });
                ASSERT_TRUE(Eventually([&] { return free.load(); }));
              }
              device.Synchronize();
            }),
            "");
}

TEST(CorrectPrograms, MayReuseMemoryThatAReleaseFunctionHasFreed) {
  EXPECT_EQ(Validated([] {
              char temporary[8];
              const auto owner = std::make_shared<int>();
              Stream::Create(Device("cpu")).CallNative({Writes(temporary, 8)}, [owner](void*) {});
              ASSERT_TRUE(Eventually([&] { return owner.use_count() == 1; }));
              Stream().Fill(temporary, 8, 'x');
              Stream().Synchronize();
            }),
            "");
}

TEST(CorrectPrograms, DoNotRaceWithAnOperationThatWasRefused) {
  EXPECT_EQ(Validated([] {
              SetEnv("POLYDEV_SIM_FAULTS", "with_device:oom");
              const Device device("sim");
              const Buffer buffer = Buffer::Allocate(device, 1);
              ExpectError(POLYDEV_OUT_OF_MEMORY, [&] {
                Stream::Create(device).CallNative({Writes(buffer)}, [](void*) {});
              });
              Stream().Fill(buffer, 1, 'x');
            }),
            "");
}

TEST(CorrectPrograms, MayWrapOneNativeStreamTwiceOrOrderWithANativeEvent) {
  EXPECT_EQ(Validated([] {
              const Device device("sim");
              const Buffer buffer = Buffer::Allocate(device, 1);
              const Stream own = Stream::Create(device);
              own.Fill(buffer, 1, 'a');
              Stream::Wrap(device, own.native()).Fill(buffer, 1, 'b');
              const Event event = own.Record();
              void* native = SimDriver(device).stream_create(0);
              Stream::Wrap(device, native).Wait(Event::Wrap(device, event.native()));
              for (const char value : {'c', 'd'})
                Stream::Wrap(device, native).Fill(buffer, 1, value);
              device.Synchronize();
              SimDriver(device).stream_destroy(native);
            }),
            "");
}

TEST(CorrectPrograms, MayHandWorkFromOneThreadToAnother) {
  EXPECT_EQ(Validated([] {
              const Device device("cpu");
              const Buffer buffer = Buffer::Allocate(device, 4);
              std::mutex turn;
              std::vector<std::jthread> threads(4);
              for (std::jthread& thread : threads) {
                thread = std::jthread([&] {
                  const Stream stream = Stream::Create(device);
                  for (int i = 0; i < 100; ++i) {
                    const std::lock_guard guard(turn);
                    stream.Fill(buffer, 4, i);
                    stream.Synchronize();
                  }
                });
              }
            }),
            "");
}

TEST(CorrectPrograms, SuchAsTheDemoAreSilent) {
  SetEnv("POLYDEV_VALIDATE", "1");
  SetEnv("POLYDEV_SIM_MEMORY", "100KiB");
  UseSim(1);
  for (const char* place : {"cpu", "sim"}) {
    const Outcome outcome = Execute({DataPath("examples/demo"), place, DataPath("examples/demo")});
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.err, "");
  }
}

// The model keeps, for each stream, event and the host, the whole set of operations that come
// first.
class RandomProgram {
 public:
  explicit RandomProgram(uint32_t seed) : random_(seed) {
    for (Lane& lane : lanes_) lane.stream = Stream::Create(devices_[Below(3)]);
    for (Buffer& area : areas_) area = Buffer::Allocate(devices_[Below(3)], kBytes);
  }

  // A `careful` program orders each access that the model says would race, before it makes it.
  void Run(bool careful) {
    while (operations_.size() < kMostOperations && !testing::Test::HasFailure()) {
      Lane& lane = lanes_[Below(lanes_.size())];
      Mark& mark = marks_[Below(marks_.size())];
      const size_t choice = Below(100);
      if (choice < 60) {
        Access(lane, careful);
      } else if (choice < 75) {
        lane.stream.Record(mark.event);
        mark.before = lane.before;
      } else if (choice < 90) {
        lane.stream.Wait(mark.event);
        lane.before |= mark.before;
      } else {
        Observe(choice - 90, lane, mark);
      }
    }
    for (const Device device : devices_) device.Synchronize();
  }

  int races = 0;

 private:
  static constexpr size_t kMostOperations = 150;
  static constexpr uint64_t kBytes = 64;
  using Set = std::bitset<kMostOperations>;
  struct Lane {
    Stream stream;
    Set before;
  };
  struct Mark {
    Event event = Event::Create();
    Set before;
  };
  struct Part {
    size_t area;
    uint64_t offset;
    uint64_t size;
    bool writes;
  };

  size_t Below(size_t limit) { return random_() % limit; }

  void Observe(size_t choice, Lane& lane, const Mark& mark) {
    const Device device = lane.stream.device();
    if (choice < 2) {
      while (choice == 0 ? !lane.stream.Query() : !lane.stream.Synchronize())
        std::this_thread::yield();
      host_ |= lane.before;
    } else if (choice < 5) {
      while (choice == 2 ? !mark.event.Query() : !mark.event.Synchronize())
        std::this_thread::yield();
      host_ |= mark.before;
    } else if (choice < 6) {
      device.Synchronize();
      host_ |= released_[device.get()];
      for (const Lane& other : lanes_)
        host_ |= other.stream.device() == device ? other.before : Set();
    } else {
      released_[device.get()] |= lane.before;
      lane = {Stream::Create(devices_[Below(3)])};
    }
  }

  bool Races(const std::vector<Part>& parts, const Set& before) const {
    for (size_t i = 0; i < operations_.size(); ++i) {
      for (const Part& a : before[i] ? std::vector<Part>() : operations_[i]) {
        for (const Part& b : parts) {
          if (a.area == b.area && (a.writes || b.writes) && a.offset < b.offset + b.size &&
              b.offset < a.offset + a.size)
            return true;
        }
      }
    }
    return false;
  }

  void Access(Lane& lane, bool careful) {
    const uint64_t size = 1 + Below(12);
    const size_t area = Below(areas_.size());
    const size_t other = (area + 1 + Below(areas_.size() - 1)) % areas_.size();
    const bool copies = Below(2) == 0;
    const std::vector<Part> parts = {
        {area, Below(kBytes - size + 1), size, copies || Below(4) == 0},
        {other, Below(kBytes - size + 1), size, false}};
    for (size_t i = 0; careful && Races(parts, lane.before | host_); ++i) {
      if (i < lanes_.size()) {
        lane.stream.Wait(lanes_[i].stream);
        lane.before |= lanes_[i].before;
      } else {
        for (const Device device : devices_) device.Synchronize();
        for (size_t done = 0; done < operations_.size(); ++done) host_.set(done);
      }
    }
    const auto at = [&](const Part& part) { return areas_[part.area].At(part.offset); };
    const auto submit = [&] {
      if (copies) {
        lane.stream.Copy(at(parts[0]), at(parts[1]), size);
      } else {
        lane.stream.CallNative(
            {parts[0].writes ? Updates(at(parts[0]), size) : Reads(at(parts[0]), size),
             Reads(at(parts[1]), size)},
            [](void*) {});
      }
    };
    if (Races(parts, lane.before | host_)) {
      ++races;
      ExpectError(POLYDEV_INVALID_STATE, submit, {"a race"});
      return;
    }
    submit();
    lane.before.set(operations_.size());
    operations_.push_back(parts);
  }

  std::mt19937 random_;
  std::array<Device, 3> devices_ = {Device("cpu"), Device("sim:0"), Device("sim:1")};
  std::array<Lane, 4> lanes_;
  std::array<Mark, 3> marks_;
  std::array<Buffer, 3> areas_;
  std::map<polydev_device*, Set> released_;
  Set host_;
  std::vector<std::vector<Part>> operations_;
};

TEST(RandomPrograms, AreRefusedExactlyWhereTheModelSeesARace) {
  Validated([] {
    for (uint32_t seed = 0; seed < 40; ++seed) {
      SCOPED_TRACE(seed);
      RandomProgram program(seed);
      program.Run(false);
      EXPECT_GT(program.races, 10);
    }
  });
}

TEST(RandomPrograms, ThatAreCorrectAreSilent) {
  EXPECT_EQ(Validated([] {
              for (uint32_t seed = 100; seed < 140; ++seed) {
                RandomProgram program(seed);
                program.Run(true);
                EXPECT_EQ(program.races, 0) << seed;
              }
            }),
            "");
}

TEST(Validation, IsOffUnlessAskedAndRefusesOtherValues) {
  SetEnv("POLYDEV_VALIDATE", "yes");
  ExpectError(POLYDEV_INVALID_ARGUMENT, [] { Device("cpu"); }, {"POLYDEV_VALIDATE='yes'", "0, 1"});
  SetEnv("POLYDEV_VALIDATE", "0");
  const Device cpu("cpu");
  const Buffer buffer = Buffer::Allocate(cpu, 1);
  int calls = 0;
  std::mutex mutex;
  for (int i = 0; i < 2; ++i) {
    Stream::Create(cpu).CallNative({Writes(buffer)}, [&](void*) {
      const std::lock_guard guard(mutex);
      ++calls;
    });
  }
  cpu.Synchronize();
  EXPECT_EQ(calls, 2);
}

}  // namespace
}  // namespace polydev::test
