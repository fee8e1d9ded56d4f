#include <iostream>
#include <polydev/polydev.hpp>

#include "tools/cli/commands.h"
#include "tools/cli/json.h"

namespace polydev::cli {

int PrintPlace(const std::string& text, bool json) {
  const polydev_device_properties p = Device(text).properties();
  if (json) {
    Json::Object(
        {{"place", p.place}, {"backend", p.backend}, {"index", p.index}, {"name", p.info->name}})
        .Print();
  } else {
    std::cout << p.place << '\n';
  }
  return kSuccess;
}

}  // namespace polydev::cli
