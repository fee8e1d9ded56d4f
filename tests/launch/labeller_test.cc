// The merging of the ranks' output, on a clock that the test moves.
#include "tools/launch/labeller.h"

#include <gtest/gtest.h>
#include <random>
#include <sstream>

namespace polydev::launch {
namespace {

class TwoWriters : public testing::Test {
 protected:
  TwoWriters() {
    labeller_.AddWriter("a:");
    labeller_.AddWriter("b:");
  }

  // Both return the text that is shown as a result.
  std::string Write(size_t writer, std::string_view bytes) {
    labeller_.Write(writer, bytes, now_);
    return labeller_.Take(now_);
  }
  std::string Pass(int milliseconds) {
    return labeller_.Take(now_ += std::chrono::milliseconds(milliseconds));
  }

  Labeller& labeller() { return labeller_; }

 private:
  Labeller labeller_;
  Clock::time_point now_;
};

TEST_F(TwoWriters, ALineThatComesInPiecesIsShownWhole) {
  EXPECT_EQ(Write(0, "one\ntw"), "a:one\n");
  EXPECT_EQ(Write(1, "other\n"), "b:other\n");
  EXPECT_EQ(Write(0, "o\n\n"), "a:two\na:\n");
  EXPECT_FALSE(labeller().next_due());
}

TEST_F(TwoWriters, OthersWaitForTheEndOfAnOpenLine) {
  Write(0, "loading...");
  EXPECT_EQ(Pass(50), "a:loading...");
  EXPECT_EQ(Write(1, "other\n"), "");
  EXPECT_EQ(Pass(900), "");
  EXPECT_EQ(Write(0, " done\n"), " done\nb:other\n");
}

TEST_F(TwoWriters, OthersWaitForASecondAtMost) {
  Write(0, "loading...");
  Pass(50);
  Write(1, "other\n");
  EXPECT_EQ(Pass(1000), "\nb:other\n");
  EXPECT_EQ(Write(0, " done\n"), "a: done\n");
}

TEST_F(TwoWriters, AProgressBarDelaysNoLine) {
  Write(0, "1%\r2%");
  EXPECT_EQ(Pass(50), "a:1%\ra:2%");
  EXPECT_EQ(Write(1, "other\n"), "\nb:other\n");
}

TEST_F(TwoWriters, ACharacterIsNeverCut) {
  Write(0, "5 \xe2\x82");
  EXPECT_EQ(Pass(50), "a:5 ");
  EXPECT_EQ(Write(0, "\xac"), "\xe2\x82\xac");
}

TEST_F(TwoWriters, ALineThatTheWritersBufferHasCutWaitsForItsRest) {
  Write(0, std::string(4092, 'x') + "\ncut");
  EXPECT_EQ(Pass(5000), "");
  EXPECT_EQ(Write(1, "other\n"), "b:other\n");
  EXPECT_EQ(Write(0, " here\n"), "a:cut here\n");
}

TEST_F(TwoWriters, EveryLetterIsShownOnceInOrderUnderItsWritersLabel) {
  std::mt19937 random(1);
  std::array<std::string, 2> written;
  std::string shown;
  for (int step = 0; step < 20000; ++step) {
    const size_t writer = random() % 2;
    const char letter = static_cast<char>('c' + random() % 20);
    written.at(writer) += letter;
    shown += Write(writer, std::string{letter} + (random() % 4 == 0 ? "\n" : ""));
    shown += Pass(static_cast<int>(random() % 400));
  }
  labeller().Close(0);
  labeller().Close(1);
  shown += Pass(1000);
  shown += Pass(1000);
  std::array<std::string, 2> read;
  std::istringstream lines(shown);
  for (std::string line; std::getline(lines, line);) read.at(line.at(0) - 'a') += line.substr(2);
  EXPECT_TRUE(read == written);
}

}  // namespace
}  // namespace polydev::launch
