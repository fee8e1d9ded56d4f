// JSON values for output. The JSON library is heavy to compile, so only json.cc includes it.
#ifndef POLYDEV_TOOLS_CLI_JSON_H_
#define POLYDEV_TOOLS_CLI_JSON_H_

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace polydev::cli {

class Json {
 public:
  // NOLINTBEGIN(google-explicit-constructor): so that values can be written as they are.
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(bool value);
  Json(double value);
  Json(uint64_t value);
  template <std::unsigned_integral Number>
  Json(Number value) : Json(uint64_t{value}) {}
  // NOLINTEND(google-explicit-constructor)

  static Json Array(const std::vector<Json>& items);
  // Keys keep their order.
  static Json Object(const std::vector<std::pair<std::string, Json>>& members);

  // Writes it to standard output. Bytes that are not UTF-8, as a path may have, are replaced.
  void Print() const;

 private:
  struct Value;
  explicit Json(Value value);

  std::shared_ptr<const Value> value_;
};

}  // namespace polydev::cli

#endif  // POLYDEV_TOOLS_CLI_JSON_H_
