// Building the text of messages, and taking apart the text of variables.
#ifndef POLYDEV_CORE_BASE_TEXT_H_
#define POLYDEV_CORE_BASE_TEXT_H_

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/printable.h"

namespace polydev::core {

// One argument of Concat: text or an integer. A Piece borrows its text, so it must not be stored.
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

// Joins strings and integers into one string: Concat("rank ", 3).
template <class... Parts>
std::string Concat(const Parts&... parts) {
  return ConcatPieces({Piece(parts)...});
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator);

// Keeps empty parts, so the result always has at least one. The parts point into `text`.
std::vector<std::string_view> Split(std::string_view text, char separator);

// Trim, Lower and Upper know only ASCII's spaces and letters, whatever the host's locale is.
std::string_view Trim(std::string_view text);
std::string Lower(std::string_view text);
std::string Upper(std::string_view text);

// A number with its noun: "1 device", "2 devices".
std::string Count(uint64_t count, std::string_view noun);

// A size for people to read: "512 bytes", "1.5 MiB".
std::string FormatBytes(uint64_t bytes);
std::string FormatHex(uint64_t number);

// Returns nothing unless `text` is only decimal digits, with a value of at most `most`.
std::optional<uint64_t> ParseNumber(std::string_view text, uint64_t most);

// For "did you mean" hints: the candidate that `text` is most likely a typo of, if any is close.
std::optional<std::string> Nearest(std::string_view text,
                                   const std::vector<std::string>& candidates);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_TEXT_H_
