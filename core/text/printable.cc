#include "core/text/printable.h"

#include <boost/locale/utf.hpp>

namespace polydev::core {
namespace {

namespace utf = boost::locale::utf;

bool IsPrintableAscii(utf::code_point code) { return code >= ' ' && code <= '~'; }

bool IsPrintable(utf::code_point code) {
  if (code < 0xa0) return IsPrintableAscii(code) || code == '\n' || code == '\t';
  // XML forbids the last two.
  return code != utf::illegal && code != utf::incomplete && code != 0xfffe && code != 0xffff;
}

// Copies the characters that `keep` accepts, and escapes every other byte.
std::string Escape(std::string_view text, bool (*keep)(utf::code_point)) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  result.reserve(text.size());
  for (auto start = text.begin(); start != text.end();) {
    if (auto end = start; keep(utf::utf_traits<char>::decode(end, text.end()))) {
      result.append(start, end);
      start = end;
    } else {
      const auto byte = static_cast<unsigned char>(*start++);
      result += {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
    }
  }
  return result;
}

}  // namespace

std::string Printable(std::string_view text) { return Escape(text, IsPrintable); }

std::string Quote(std::string_view text) {
  constexpr size_t kLongest = 200;
  std::string result = "'";
  result += Escape(text.substr(0, kLongest), IsPrintableAscii);
  result += text.size() > kLongest ? "...'" : "'";
  return result;
}

}  // namespace polydev::core
