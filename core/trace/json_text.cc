#include "core/trace/json_text.h"

#include <array>
#include <bit>
#include <cstdint>

namespace polydev::core {
namespace {

// The length of the valid character of two or more bytes that starts `text`, or 0.
size_t MultiByteLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char c : text.substr(1, length - 1)) {
    if (std::countl_one(static_cast<uint8_t>(c)) != 1) return 0;
    code = code << 6 | (static_cast<uint8_t>(c) & 0x3fU);
  }
  constexpr std::array<uint32_t, 3> kLeast = {0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kLeast.at(length - 2) && code <= 0x10ffff && !surrogate ? length : 0;
}

}  // namespace

void AppendJsonString(std::string& out, std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  out += '"';
  for (size_t length = 1; !text.empty(); text.remove_prefix(length)) {
    const auto byte = static_cast<uint8_t>(text[0]);
    length = byte < 0x80 ? 1 : MultiByteLength(text);
    if (length == 0) {
      out += "\\ufffd";
      length = 1;
    } else if (byte < ' ' || byte == '"' || byte == '\\') {
      out += {'\\', 'u', '0', '0', kDigits[byte / 16], kDigits[byte % 16]};
    } else {
      out += text.substr(0, length);
    }
  }
  out += '"';
}

}  // namespace polydev::core
