// When a C program exits, work that can safely finish does, and the rest is reported. The variables
// of `main` are gone by then, so the caller's memory and functions are no longer safe to use.
#include "tests/model/directed.h"

namespace polydev::test::model {
namespace {

class AtExit : public PlatformTest {
 protected:
  // Runs a case of exiting.c, expects what it prints, and returns its error output.
  std::string Exit(const std::string& name, const std::string& expected) const {
    const Outcome outcome = Execute({DataPath("tests/model/exiting"), platform.places[0], name});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(outcome.out, expected + "\n");
    return outcome.err;
  }
};

TEST_P(AtExit, WorkOnTheLibrarysBuffersFinishesInSilence) {
  EXPECT_EQ(Exit("library_buffers", "value 7, calls 0"), "");
}

TEST_P(AtExit, AnUploadThatHasEndedCostsNoLaterWork) {
  EXPECT_EQ(Exit("upload_first", "value 7, calls 0"), "");
}

TEST_P(AtExit, AQueuedHostFunctionIsDroppedAndReported) {
  ExpectMentions(Exit("host_function", "value 0, calls 0"), {"at exit"});
}

TEST_P(AtExit, AnErrorThatNobodyReadIsReported) {
  ExpectMentions(Exit("unread_error", "value 0, calls 1"), {"at exit"});
}

TEST_P(AtExit, AnErrorOfAReleasedStreamIsReported) {
  ExpectMentions(Exit("unread_error_released", "value 0, calls 1"), {"at exit"});
}

TEST_P(AtExit, AnErrorThatWasReadIsNotRepeated) {
  EXPECT_EQ(Exit("read_error", "value 0, calls 1"), "");
}

TEST_P(AtExit, AnErrorThatWasReadThroughAnEventIsNotRepeated) {
  EXPECT_EQ(Exit("read_error_of_event", "value 0, calls 1"), "");
}

INSTANTIATE_TEST_SUITE_P(On, AtExit,
                         testing::Values("cpu", "sim_native", "sim_without_stream", "cuda"),
                         NameOfPlatform);

// The wrapper is the third stream, after the program's own and the default one.
using AtExitOfABorrowedStream = AtExit;

TEST_P(AtExitOfABorrowedStream, AQueuedHostFunctionIsReported) {
  ExpectMentions(Exit("borrowed_host_function", "value 0, calls 0"), {"stream 3 of", "dropped"});
}

TEST_P(AtExitOfABorrowedStream, AnUnreadErrorIsReported) {
  ExpectMentions(Exit("borrowed_error", "value 0, calls 1"),
                 {"a host function returned 11 (failed)"});
}

INSTANTIATE_TEST_SUITE_P(On, AtExitOfABorrowedStream, testing::Values("sim_native"),
                         NameOfPlatform);

// A native stream's driver already holds such a copy, and cannot give it back.
using AtExitOfAWorker = AtExit;

TEST_P(AtExitOfAWorker, ACopyToTheCallersMemoryIsDroppedAndReported) {
  ExpectMentions(Exit("own_memory", "value 0, calls 0"), {"at exit"});
}

INSTANTIATE_TEST_SUITE_P(On, AtExitOfAWorker, testing::Values("cpu", "sim_without_stream"),
                         NameOfPlatform);

}  // namespace
}  // namespace polydev::test::model
