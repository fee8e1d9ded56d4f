#include "tests/support/json.h"

#include <nlohmann/json.hpp>

namespace polydev::test {

FlatJson ParseJson(const std::string& text) {
  const nlohmann::json flat = nlohmann::json::parse(text).flatten();
  FlatJson result;
  for (const auto& [path, value] : flat.items())
    result[path] = value.is_string() ? value.get<std::string>() : value.dump();
  return result;
}

std::vector<std::string> Items(const FlatJson& json, const std::string& array) {
  for (std::vector<std::string> items;;) {
    const std::string item = array + "/" + std::to_string(items.size());
    const auto first = json.lower_bound(item + "/");
    if (first == json.end() || !first->first.starts_with(item + "/")) return items;
    items.push_back(item);
  }
}

}  // namespace polydev::test
