// The installed modules of examples/kernels.
#ifndef POLYDEV_TOOLS_SAMPLE_SAMPLE_H_
#define POLYDEV_TOOLS_SAMPLE_SAMPLE_H_

#include <string>
#include <vector>

namespace polydev::sample {

struct Image {
  std::string format;
  std::string bytes;
};

// Those that suit a device, best first. `formats` are separated by commas.
std::vector<Image> Find(const std::string& formats, const std::string& architecture);

}  // namespace polydev::sample

#endif  // POLYDEV_TOOLS_SAMPLE_SAMPLE_H_
