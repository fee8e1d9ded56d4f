// Text in aligned columns.
#ifndef POLYDEV_TOOLS_CLI_TABLE_H_
#define POLYDEV_TOOLS_CLI_TABLE_H_

#include <string>
#include <vector>

namespace polydev::cli {

class Table {
 public:
  // The last cell of a row may have several lines, and is wrapped to the terminal's width.
  void Add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }

  void Print() const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace polydev::cli

#endif  // POLYDEV_TOOLS_CLI_TABLE_H_
