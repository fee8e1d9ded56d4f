// Data-parallel training of a linear model. Its gradients lie in one flat buffer, and each part is
// averaged across the ranks while the next is computed.
//
//   polydev launch -n 2 -- data_parallel
#include <cstdio>
#include <polydev/polydev.hpp>
#include <vector>

int main() try {
  constexpr size_t kParts = 4;
  constexpr size_t kEach = 1024;
  constexpr size_t kPartBytes = kEach * sizeof(float);
  const auto group = polydev::Group::World();
  const auto stream = polydev::Stream::Default(group.device());
  const auto gradients = stream.Allocate(kParts * kPartBytes);
  const auto staging = polydev::Buffer::Pinned(group.device(), gradients.size());
  auto* on_host = static_cast<float*>(staging.data());
  std::vector<float> weights(kParts * kEach);
  const auto wanted = static_cast<float>(group.rank() + 1);  // By this rank's share of the data.

  for (int step = 0; step < 30; ++step) {
    std::vector<polydev::Event> tasks;
    for (size_t part = 0; part < kParts; ++part) {
      for (size_t i = part * kEach; i < (part + 1) * kEach; ++i) on_host[i] = weights[i] - wanted;
      const polydev_pointer at = gradients.At(part * kPartBytes);
      stream.Copy(at, staging.At(part * kPartBytes), kPartBytes);
      // It runs on the group's own stream, behind that copy.
      tasks.push_back(
          group.Start(polydev::Collective(POLYDEV_ALL_REDUCE, at, at, kEach, POLYDEV_FLOAT32)
                          .With(POLYDEV_REDUCTION_AVG),
                      stream));
    }
    for (const polydev::Event& task : tasks) stream.Wait(task);
    stream.Copy(staging, gradients, gradients.size());
    stream.Synchronize();
    for (size_t i = 0; i < weights.size(); ++i) weights[i] -= 0.5F * on_host[i];
  }
  std::printf("rank %u of %u on %s through %s: weight %.3f\n", group.rank(), group.size(),
              group.device().name().c_str(), group.info().engine, weights.back());
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
