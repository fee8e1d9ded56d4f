// `ulimit -f` for a part of a test.
#ifndef POLYDEV_TESTS_SUPPORT_FILE_SIZE_LIMIT_H_
#define POLYDEV_TESTS_SUPPORT_FILE_SIZE_LIMIT_H_

#include <sys/resource.h>
#include <stdexcept>

namespace polydev::test {

// Lowers the process's limit while this object lives. The limit applies to the test's log too.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit lowered = {bytes, before_.rlim_max};
    if (setrlimit(RLIMIT_FSIZE, &lowered) != 0) throw std::runtime_error("setrlimit has failed");
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

}  // namespace polydev::test

#endif  // POLYDEV_TESTS_SUPPORT_FILE_SIZE_LIMIT_H_
