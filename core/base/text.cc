#include "core/base/text.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace polydev::core {
namespace {

std::string ShiftLetters(std::string_view text, char from, char to) {
  std::string result(text);
  for (char& c : result) {
    if (c >= from && c < from + 26) c = static_cast<char>(c - from + to);
  }
  return result;
}

// The fewest insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string ConcatPieces(std::initializer_list<Piece> pieces) {
  std::string result;
  for (const Piece& piece : pieces) result += piece.view();
  return result;
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (const std::string& part : parts) {
    if (&part != parts.data()) result += separator;
    result += part;
  }
  return result;
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string Lower(std::string_view text) { return ShiftLetters(text, 'A', 'a'); }
std::string Upper(std::string_view text) { return ShiftLetters(text, 'a', 'A'); }

std::string Count(uint64_t count, std::string_view noun) {
  return Concat(count, " ", noun, count == 1 ? "" : "s");
}

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1024) return Count(bytes, "byte");
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  uint64_t scale = 1024;
  for (; bytes / scale >= 1024; scale *= 1024) ++unit;
  const double value = static_cast<double>(bytes) / static_cast<double>(scale);
  std::array<char, 16> digits{};
  const char* end =
      std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, 1).ptr;
  std::string_view number(digits.data(), end);
  if (number.ends_with(".0")) number.remove_suffix(2);
  return Concat(number, " ", kUnits.at(unit));
}

std::string FormatHex(uint64_t number) {
  std::array<char, 16> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), number, 16).ptr;
  return Concat("0x", std::string_view(digits.data(), end));
}

std::optional<uint64_t> ParseNumber(std::string_view text, uint64_t most) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value > most) return std::nullopt;
  return value;
}

std::optional<std::string> Nearest(std::string_view text,
                                   const std::vector<std::string>& candidates) {
  std::optional<std::string> nearest;
  size_t least = text.size() <= 4 ? 2 : 3;
  for (const std::string& candidate : candidates) {
    const size_t distance = EditDistance(text, candidate);
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

}  // namespace polydev::core
