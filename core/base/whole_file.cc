#include "core/base/whole_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdlib>
#include <utility>

#include "core/base/error.h"

namespace polydev::core {

WholeFile::WholeFile(const std::string& path) : path_(path) {
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  // The rename would replace a pipe or a device, instead of writing to it.
  if (exists && !S_ISREG(status.st_mode))
    Fail(POLYDEV_INVALID_ARGUMENT, "cannot write ", Quote(path), ": it is not a regular file");
  if (path.empty()) Fail(POLYDEV_INVALID_ARGUMENT, "the path is empty");
  if (char resolved[PATH_MAX]; realpath(path.c_str(), resolved) != nullptr) path_ = resolved;
  if (exists && access(path_.c_str(), W_OK) != 0) FailToWrite();
  draft_ = Concat(path_, ".", gettid(), ".draft");
  file_ = std::fopen(draft_.c_str(), "we");
  if (file_ == nullptr) FailToWrite();
  if (exists) fchmod(fileno(file_), status.st_mode & ACCESSPERMS);
}

WholeFile::~WholeFile() {
  if (file_ != nullptr) (void)std::fclose(file_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void WholeFile::Write(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), file_) != text.size()) FailToWrite();
}

void WholeFile::Commit() {
  if (std::fclose(std::exchange(file_, nullptr)) != 0) FailToWrite();
  if (!draft_.empty() && std::rename(draft_.c_str(), path_.c_str()) != 0) FailToWrite();
  draft_.clear();
}

void WholeFile::FailToWrite() const {
  const int cause = errno;
  Fail(POLYDEV_FAILED, "cannot write ", Quote(path_), ": ", SystemMessage(cause));
}

}  // namespace polydev::core
