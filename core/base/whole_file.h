// Writing a file that a user has asked for.
#ifndef POLYDEV_CORE_BASE_WHOLE_FILE_H_
#define POLYDEV_CORE_BASE_WHOLE_FILE_H_

#include <cstdio>
#include <string>
#include <string_view>

#include "core/base/write_signals.h"

namespace polydev::core {

// Replaces a file completely or not at all. The text goes to a draft beside the file, and Commit
// renames the draft. If a write fails, or the WholeFile is destroyed without Commit, the draft is
// removed and the old file stays. Every failure throws. Use an object on one thread only.
class WholeFile {
 public:
  // If `path` is a symbolic link, the link stays and its target is replaced.
  explicit WholeFile(const std::string& path);
  WholeFile(const WholeFile&) = delete;
  WholeFile& operator=(const WholeFile&) = delete;
  ~WholeFile();

  void Write(std::string_view text);
  void Commit();

 private:
  [[noreturn]] void FailToWrite() const;

  WriteSignalsHeld held_;
  std::string path_;
  std::string draft_;  // The draft's path. Empty after Commit.
  std::FILE* file_ = nullptr;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_WHOLE_FILE_H_
