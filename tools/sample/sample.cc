#include "tools/sample/sample.h"

#include <filesystem>
#include <fstream>
#include <polydev/polydev.hpp>
#include <sstream>

namespace polydev::sample {

std::vector<Image> Find(const std::string& formats, const std::string& architecture) {
  // The `cpu` plugin always lies in the core's own tree.
  const auto folder = std::filesystem::path(Device("cpu").properties().plugin_path).parent_path() /
                      "../../share/polydev/kernels";
  std::vector<Image> images;
  std::istringstream list(formats);
  for (std::string format; std::getline(list >> std::ws, format, ',');) {
    for (std::string name : {"sample." + architecture + ".", std::string("sample.")}) {
      const std::ifstream file(folder / name.append(format), std::ios::binary);
      if (!file) continue;
      images.push_back({format, (std::ostringstream() << file.rdbuf()).str()});
      break;
    }
  }
  return images;
}

}  // namespace polydev::sample
