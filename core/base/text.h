// Building and taking apart the text of messages and variables.
#ifndef POLYDEV_CORE_BASE_TEXT_H_
#define POLYDEV_CORE_BASE_TEXT_H_

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace polydev::core {

// One part of a message: text or an integer.
class Piece {
 public:
  // NOLINTBEGIN(google-explicit-constructor): converting is its whole job.
  Piece(std::string_view text) : text_(text) {}
  Piece(const std::string& text) : text_(text) {}
  Piece(const char* text) : text_(text) {}
  template <std::integral Integer>
  Piece(Integer number) : number_(std::to_string(number)) {}
  // NOLINTEND(google-explicit-constructor)

  std::string_view view() const { return number_.empty() ? text_ : number_; }

 private:
  std::string_view text_;
  std::string number_;
};

std::string ConcatPieces(std::initializer_list<Piece> pieces);

template <class... Parts>
std::string Concat(const Parts&... parts) {
  return ConcatPieces({Piece(parts)...});
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator);

// Keeps empty parts, so "" gives one.
std::vector<std::string_view> Split(std::string_view text, char separator);

// These three know ASCII only, whatever the host's locale.
std::string_view Trim(std::string_view text);
std::string Lower(std::string_view text);
std::string Upper(std::string_view text);

// A user's text in quotes, with bytes that a terminal would hide escaped, and cut if it is long.
std::string Quote(std::string_view text);

// "1 device", "2 devices".
std::string Count(uint64_t count, std::string_view noun);

// "512 bytes", "1.5 MiB".
std::string FormatBytes(uint64_t bytes);
std::string FormatHex(uint64_t number);

// ASCII digits, and nothing else, whose value is at most `most`.
std::optional<uint64_t> ParseNumber(std::string_view text, uint64_t most);

// The candidate that `text` is most likely a slip for, if any is near.
std::optional<std::string> Nearest(std::string_view text,
                                   const std::vector<std::string>& candidates);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_TEXT_H_
