// Captures one step that draws on two streams, and replays it. Each replay gives fresh values.
#include <array>
#include <cstdio>
#include <polydev/polydev.hpp>

int main(int argc, char** argv) try {
  const polydev::Device device(argc > 1 ? argv[1] : "cpu");
  const auto stream = polydev::Stream::Create(device);
  const auto side = polydev::Stream::Create(device);
  polydev::Generator(device).Seed(7);

  std::array<float, 2> result{};
  const auto graph = polydev::Graph::Capture(stream, [&] {
    const auto scratch = stream.Allocate(sizeof result);  // From the graph's pool.
    side.Wait(stream);                                    // Forks.
    stream.Draw(scratch, 1, POLYDEV_DRAW_UNIFORM_F32);
    side.Draw(scratch.At(sizeof(float)), 1, POLYDEV_DRAW_NORMAL_F32);
    stream.Wait(side);  // Joins.
    stream.Copy(result.data(), scratch, sizeof result);
  });

  for (int step = 0; step < 3; ++step) {
    graph.Replay(stream);
    stream.Synchronize();
    std::printf("uniform %.4f, normal %.4f\n", result[0], result[1]);
  }
  std::printf("%s", graph.Dot().c_str());
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
