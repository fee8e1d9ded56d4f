// A file that is replaced whole or not at all.
#ifndef POLYDEV_CORE_BASE_WHOLE_FILE_H_
#define POLYDEV_CORE_BASE_WHOLE_FILE_H_

#include <cstdio>
#include <string>
#include <string_view>

namespace polydev::core {

class WholeFile {
 public:
  // A link is followed.
  explicit WholeFile(const std::string& path);
  WholeFile(const WholeFile&) = delete;
  WholeFile& operator=(const WholeFile&) = delete;
  ~WholeFile();

  void Write(std::string_view text);
  void Commit();

 private:
  [[noreturn]] void FailToWrite() const;

  std::string path_;
  std::string draft_;  // Empty once it has taken the place of `path_`.
  std::FILE* file_ = nullptr;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_WHOLE_FILE_H_
