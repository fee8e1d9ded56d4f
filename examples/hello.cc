#include <cstdio>
#include <polydev/polydev.hpp>
#include <vector>

int main(int argc, char** argv) try {
  const polydev::Device device(argc > 1 ? argv[1] : "cpu");
  const auto stream = polydev::Stream::Create(device);
  const auto buffer = polydev::Buffer::Allocate(device, 1024 * sizeof(float));

  std::vector<float> result(1024);
  stream.Fill(buffer, buffer.size(), 1.5F);
  stream.Copy(result.data(), buffer, buffer.size());
  stream.Synchronize();
  std::printf("%s holds %g\n", device.name().c_str(), result.back());
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
