#include "core/base/write_signals.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

#include "core/base/error.h"
#include "core/base/log.h"
#include "core/base/whole_file.h"
#include "tests/support/system.h"

namespace polydev::core {
namespace {

void LimitFilesTo(rlim_t bytes) {
  const rlimit limit = {bytes, bytes};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

TEST(WholeFile, PastTheFileSizeLimitIsAnErrorThatKeepsTheOldFile) {
  const std::string folder = test::TempFolder();
  const std::string path = test::WriteFile(folder + "/file", "old");
  // The first size fails when the file is closed, and the second while it is written.
  for (const size_t size : {2000, 1'000'000}) {
    const test::Outcome child = test::Fork([&] {
      LimitFilesTo(1000);
      EXPECT_THAT(
          [&] {
            WholeFile file(path);
            file.Write(std::string(size, 'x'));
            file.Commit();
          },
          testing::ThrowsMessage<Error>(testing::HasSubstr("File too large")));
    });
    EXPECT_EQ(child.status, 0) << child.out;
    EXPECT_EQ(test::ReadFile(path), "old");
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
  }
}

TEST(Log, SurvivesAFullOrClosedStandardError) {
  const test::Outcome child = test::Fork([] {
    ASSERT_NE(std::signal(SIGPIPE, SIG_DFL), SIG_ERR);
    ASSERT_NE(std::freopen((test::TempFolder() + "/log").c_str(), "w", stderr), nullptr);
    LimitFilesTo(0);
    Log(POLYDEV_LOG_ERROR, "too large");
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    close(ends[0]);
    dup2(ends[1], STDERR_FILENO);
    Log(POLYDEV_LOG_ERROR, "unread");
  });
  EXPECT_EQ(child.status, 0);
}

TEST(Messages, AreValidUtf8InErrorsAndInTheLog) {
  EXPECT_STREQ(Error(POLYDEV_FAILED, "caf\xe9 caf\xc3\xa9").what(), "caf\\xe9 caf\xc3\xa9");
  EXPECT_EQ(test::Fork([] { Log(POLYDEV_LOG_ERROR, "caf\xe9\x1b"); }).err,
            "polydev error: caf\\xe9\\x1b\n");
}

TEST(WriteSignalsHeld, LeavesTheHostsMaskAndItsPendingSignal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGPIPE);
  ASSERT_EQ(pthread_sigmask(SIG_BLOCK, &set, nullptr), 0);
  ASSERT_EQ(raise(SIGPIPE), 0);
  {
    const WriteSignalsHeld held;
  }
  sigpending(&set);
  EXPECT_EQ(sigismember(&set, SIGPIPE), 1);
  pthread_sigmask(SIG_BLOCK, nullptr, &set);
  EXPECT_EQ(sigismember(&set, SIGPIPE), 1);
  EXPECT_EQ(sigismember(&set, SIGXFSZ), 0);
}

}  // namespace
}  // namespace polydev::core
