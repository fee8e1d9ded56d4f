// polydev-bench PLACE [FLAGS]: copies, launches and allocations on one device, beside its raw
// driver.

#include <polydev/plugin.h>
#include <cstdio>
#include "tools/bench/figures.h"
#include "tools/bench/gpu/raw.h"

namespace polydev::bench {
namespace {

constexpr uint64_t kLarge = uint64_t{64} << 20;
constexpr int kMany = 1000;
constexpr double kWithinThreePercent = 0.97;

std::unique_ptr<Raw> RawDriverOf(const Stream& stream, const sample::Image& image) {
  const std::string backend = stream.device().properties().backend;
  if (!RawDrivers().contains(backend))
    throw Error(POLYDEV_UNSUPPORTED, "there is no baseline for the backend " + backend);
  return RawDrivers().at(backend)(stream, image);
}

sample::Image SampleFor(Device device) {
  const polydev_device_properties properties = device.properties();
  const auto images = sample::Find(properties.kernel_formats, properties.info->architecture);
  if (!images.empty()) return images[0];
  std::printf("Launches are not timed: there is no sample kernel for %s.\n",
              properties.info->architecture);
  return {};
}

// Both sides use the same memory, each on a stream of its own.
struct Fixture {
  Device device;
  sample::Image image = SampleFor(device);
  Stream stream = Stream::Create(device);
  Stream raw_stream = Stream::Create(device);
  Buffer first = stream.Allocate(kLarge);
  Buffer second = stream.Allocate(kLarge);
  Buffer host = Buffer::Pinned(device, kLarge);
  Kernel kernel = image.bytes.empty()
                      ? Kernel()
                      : Module::Load(device, image.format, image.bytes.data(), image.bytes.size())
                            .Find("scramble");
  std::unique_ptr<Raw> raw = RawDriverOf(raw_stream, image);
};

// Each side queues its work `count` times, and then waits for it.
template <class Ours, class Theirs>
void Add(const Fixture& f, const char* name, int count, double target, Ours ours, Theirs theirs) {
  const auto side = [count](auto work, auto finish) {
    return [=](benchmark::State& state) {
      do {  // The first round is not timed.
        for (int i = 0; i < count; ++i) work();
        finish();
      } while (state.KeepRunning());
    };
  };
  AddFigure({.name = name,
             .comparison = Comparison::kSpeedUp,
             .target = target,
             .ours = side(ours, [&f] { f.stream.Synchronize(); }),
             .baseline = side(theirs, [&f] { f.raw->Finish(); }),
             .iterations = 4});
}

void AddCopy(const Fixture& f, const char* name, int count, const Buffer& to, const Buffer& from,
             uint64_t size, uint32_t flags) {
  Add(
      f, name, count, kWithinThreePercent, [&, size] { f.stream.Copy(to, from, size); },
      [&f, size, flags, destination = to.address(), source = from.address()] {
        f.raw->Copy(destination, source, size, flags);
      });
}

void AddFigures(const Fixture& f) {
  AddCopy(f, "upload_64MiB", 1, f.first, f.host, kLarge, POLYDEV_COPY_FROM_HOST);
  AddCopy(f, "download_64MiB", 1, f.host, f.first, kLarge, POLYDEV_COPY_TO_HOST);
  AddCopy(f, "copy_64MiB", 1, f.second, f.first, kLarge, 0);
  AddCopy(f, "1000_copies_of_4KiB", kMany, f.second, f.first, 4096, 0);
  if (f.kernel)
    Add(
        f, "1000_launches", kMany, kWithinThreePercent,
        [&f] {
          f.stream.Launch(f.kernel, Grid(),
                          {Updates(f.first), Value(uint8_t{1}), Value(uint64_t{1})});
        },
        [&f, address = f.first.address()] { f.raw->Launch(address); });
  if (!f.raw->allocate_and_free) return;
  Add(
      f, "1000_allocations_of_1MiB", kMany, 5, [&f] { f.stream.Allocate(1 << 20); },
      [&f] { f.raw->allocate_and_free(1 << 20); });
}

}  // namespace
}  // namespace polydev::bench

int main(int argc, char** argv) try {
  using namespace polydev::bench;
  const auto words = ReadFlags(argc, argv, 31);
  if (!words || words->size() != 1) {
    (void)std::fprintf(stderr, "usage: polydev-bench PLACE [Google Benchmark's flags]\n");
    return 2;
  }
  const Fixture fixture = {polydev::Device(words->at(0))};
  std::printf("%s: %s\n", fixture.device.name().c_str(), fixture.device.properties().info->name);
  AddFigures(fixture);
  return RunFigures() ? 0 : 1;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "polydev-bench: %s\n", error.what());
  return 1;
}
