// Random programs on several streams give the same bytes eagerly and as graphs.

#include <array>
#include <random>
#include "tests/support/every_device.h"
#include "tests/support/product.h"

namespace polydev::test {
namespace {

constexpr uint64_t kCellBytes = 512;
constexpr size_t kCells = 6;

polydev_status Mix(const polydev_grid* /*grid*/, const polydev_host_arg* args, uint32_t /*count*/) {
  auto* to = static_cast<uint8_t*>(args[0].data);
  const auto* from = static_cast<const uint8_t*>(args[1].data);
  for (uint64_t i = 0; i < args[0].size; ++i)
    to[i] = static_cast<uint8_t>(to[i] * 3 + from[i] + *static_cast<const uint8_t*>(args[2].data));
  return POLYDEV_OK;
}

// Each step waits for the last users of its two cells, and for nothing else.
class Program {
 public:
  Program(Device device, uint64_t seed) : device_(device), seed_(seed) {
    const polydev_host_kernel_entry entry = {"mix", Mix};
    mix_ = Module::Load(device, POLYDEV_FORMAT_HOST_FUNCTIONS, &entry, sizeof entry).Find("mix");
    for (Stream& stream : streams_) stream = Stream::Create(device);
    for (size_t i = 0; i < kCells; ++i)
      cells_.at(i) = Upload(device, RandomBytes(kCellBytes, seed + i));
    Generator(device).Seed(seed);
  }

  const Stream& first() const { return streams_[0]; }

  void Queue() {
    random_.seed(seed_);
    std::array<Event, kCells> last_use;
    for (const Stream& stream : streams_) stream.Wait(first());
    for (int step = 0; step < 60; ++step) {
      const Stream& stream = AnyStream();
      const size_t to = random_() % kCells;
      const size_t from = (to + 1 + random_() % (kCells - 1)) % kCells;
      for (const size_t cell : {to, from}) {
        if (last_use.at(cell)) stream.Wait(last_use.at(cell));
      }
      Step(stream, cells_.at(to), cells_.at(from));
      last_use.at(to) = last_use.at(from) = stream.Record();
    }
    for (const Stream& stream : streams_) first().Wait(stream);
  }

  Bytes Result() const {
    device_.Synchronize();
    Bytes all;
    for (const Buffer& cell : cells_) std::ranges::copy(Download(cell), std::back_inserter(all));
    return all;
  }

 private:
  const Stream& AnyStream() { return streams_.at(random_() % streams_.size()); }

  void Step(const Stream& stream, const Buffer& to, const Buffer& from) {
    const auto key = static_cast<uint8_t>(random_());
    // Any stream's, so that reused memory crosses streams.
    const Buffer scratch = AnyStream().Allocate(kCellBytes);
    switch (random_() % 5) {
      case 0: stream.Copy(scratch, from, kCellBytes); break;
      case 1: stream.Fill(scratch, kCellBytes, random_()); break;
      case 2: stream.Draw(scratch, kCellBytes / 4, random_() % 3); break;
      case 3:
        stream.Copy(scratch, RandomBytes(kCellBytes, key).data(), kCellBytes,
                    POLYDEV_COPY_READ_NOW);
        break;
      default: {
        const Buffer host = Buffer::Pinned(device_, kCellBytes);
        stream.Copy(host, from, kCellBytes);
        stream.CallHost([bytes = static_cast<uint8_t*>(host.data())] {
          std::reverse(bytes, bytes + kCellBytes);
        });
        stream.Copy(scratch, host, kCellBytes);
      }
    }
    stream.Launch(mix_, Grid(), {Updates(to), Reads(scratch), Value(key)});
  }

  const Device device_;
  const uint64_t seed_;
  std::mt19937_64 random_{seed_};
  Kernel mix_;
  std::array<Stream, 3> streams_;
  std::array<Buffer, kCells> cells_;
};

POLYDEV_TEST_ON(Programs, (std::vector<DeviceKind>{{"native", "sim:1", ""},
                                                   {"host_draws", "sim:1", "random"},
                                                   {"emulated", "sim:1", "graph"},
                                                   {"emulated_streams", "sim:1", "stream"},
                                                   {"cpu", "cpu", ""}}));

TEST_P(Programs, GiveTheSameBytesEagerlyAndAsGraphs) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Program eager(device, seed);
    for (int round = 0; round < 3; ++round) eager.Queue();
    const Bytes expected = eager.Result();

    Program captured(device, seed);
    const Graph graph =
        Graph::Capture(captured.first(), [&] { captured.Queue(); }, seed % 3, seed % 2);
    for (const Stream& stream : {captured.first(), Stream::Create(device), captured.first()})
      graph.Replay(stream);
    ASSERT_TRUE(captured.Result() == expected) << "with seed " << seed;
  }
}

}  // namespace

}  // namespace polydev::test
