#include "tools/cli/json.h"

#include <iostream>
#include <nlohmann/json.hpp>

namespace polydev::cli {

struct Json::Value {
  nlohmann::ordered_json json;
};

Json::Json(Value value) : value_(std::make_shared<const Value>(std::move(value))) {}
Json::Json(std::string_view text) : Json(Value{text}) {}
Json::Json(bool value) : Json(Value{value}) {}
Json::Json(double value) : Json(Value{value}) {}
Json::Json(uint64_t value) : Json(Value{value}) {}

Json Json::Array(const std::vector<Json>& items) {
  Value array = {nlohmann::ordered_json::array()};
  for (const Json& item : items) array.json.push_back(item.value_->json);
  return Json(std::move(array));
}

Json Json::Object(const std::vector<std::pair<std::string, Json>>& members) {
  Value object = {nlohmann::ordered_json::object()};
  for (const auto& [key, member] : members) object.json[key] = member.value_->json;
  return Json(std::move(object));
}

void Json::Print() const {
  std::cout << value_->json.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace)
            << '\n';
}

}  // namespace polydev::cli
