#include "tools/cli/table.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <string_view>

namespace polydev::cli {
namespace {

constexpr size_t kGap = 2;

// Output that goes to a file or a pipe is not wrapped, so that it can be searched.
size_t RoomAfter(size_t used) {
  constexpr size_t kNarrowest = 30;
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0)
    return std::string::npos;
  return std::max<size_t>(window.ws_col, used + kNarrowest) - used;
}

// Removes and returns the first line. A word is never split.
std::string_view TakeLine(std::string_view& text, size_t room) {
  size_t end = std::min(text.find('\n'), text.size());
  if (end > room) {
    const size_t space = text.rfind(' ', room);
    end = std::min(end, space != std::string_view::npos ? space : text.find(' '));
  }
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return line;
}

}  // namespace

void Table::Print() const {
  std::vector<size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows_) {
    std::string start;
    for (size_t i = 0; i + 1 < row.size(); ++i)
      start += row[i] + std::string(widths[i] - row[i].size() + kGap, ' ');
    std::string_view rest = row.back();
    do {
      const std::string line = start + std::string(TakeLine(rest, RoomAfter(start.size())));
      std::cout << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
      start.assign(start.size(), ' ');
    } while (!rest.empty());
  }
}

}  // namespace polydev::cli
