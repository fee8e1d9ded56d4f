// Returns from main with objects in static variables, work queued, and threads still copying.
#include <atomic>
#include <cstdio>
#include <polydev/polydev.hpp>
#include <thread>
#include <vector>

namespace {

constexpr size_t kBytes = 1 << 20;  // Large enough that freeing it unmaps it.

struct Engine {
  // NOLINTNEXTLINE(bugprone-exception-escape): that nothing is thrown is what is tested.
  ~Engine() {
    if (stream) stream.Synchronize();
  }
  polydev::Stream stream;
  polydev::Buffer buffer;
  polydev::Event event;
};

Engine made_before_main;
std::atomic<int> rounds = 0;

}  // namespace

int main(int /*argc*/, char** argv) try {
  const polydev::Device device(argv[1]);
  static Engine made_in_main;
  for (Engine* engine : {&made_before_main, &made_in_main}) {
    engine->stream = polydev::Stream::Create(device);
    engine->buffer = polydev::Buffer::Allocate(device, kBytes);
    engine->event = engine->stream.Record();
  }
  made_in_main.stream.MakeCurrent();

  static std::vector<char> host(kBytes);
  std::thread([device, from = host.data()] {
    for (const auto stream = polydev::Stream::Create(device);; ++rounds) {
      const auto buffer = polydev::Buffer::Allocate(device, kBytes);
      for (int i = 0; i < 4; ++i) stream.Copy(buffer, from, kBytes);
      stream.Synchronize();
    }
  }).detach();
  while (rounds == 0) std::this_thread::yield();
  for (int i = 0; i < 20; ++i)
    made_before_main.stream.Copy(made_before_main.buffer, host.data(), kBytes);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
