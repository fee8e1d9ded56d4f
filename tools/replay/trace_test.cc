#include "tools/replay/trace.h"
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>
#include <filesystem>
#include <polydev/polydev.hpp>
#include "tests/support/system.h"

namespace polydev::replay {
namespace {

using namespace std::string_literals;

// As "+BYTES@SLOT/STREAM" and "-@SLOT".
std::string Steps(const std::string& text) {
  std::string steps;
  for (const Step& step : ParseTrace(text, "t").steps) {
    steps +=
        (step.allocates ? "+" + std::to_string(step.bytes) : "-") + "@" + std::to_string(step.slot);
    steps += step.allocates ? "/" + std::to_string(step.stream) + " " : " ";
  }
  return steps;
}

TEST(Trace, ReadsTheSameInEverySpelling) {
  for (const std::string& text :
       {"a 7 10\na 3 0\nf 7\na 7 5\n"s, "a 7 10\r\na 3 0\r\nf 7\r\na 7 5"s,
        "# c\r\r\na 7 10\r\r\na 3 0\nf 7\r\na 7 5\r"s,
        "\xef\xbb\xbf# c\n\n a\t7\t10 \n\t\r\na  3 0 # why\nf 07\na 7 5\n\n"s}) {
    EXPECT_EQ(Steps(text), "+10@0/0 +0@1/0 -@0 +5@0/0 ") << text;
  }
  EXPECT_EQ(ParseTrace("a 1 10\na 2 5\nf 1\na 3 9", "t").peak_live, 15);
  EXPECT_EQ(Steps(""), "");
}

TEST(Trace, OfVersionOneHasStreams) {
  EXPECT_EQ(
      Steps(
          "# polydev-trace 1\na 1 10 9 100 256 2097152\na 2 20 4\nf 1 9 200 0 2097152\na 3 30 9\n"),
      "+10@0/0 +20@1/1 -@0 +30@0/0 ");
}

TEST(Trace, IsRefusedWithTheLineAndTheCause) {
  const std::pair<std::string, std::string> refusals[] = {
      {"a 1 10\n\nx 1", "t, line 3: 'x 1' is malformed"},
      {"a 1", "line 1: 'a 1' is malformed"},
      {"a 1 10 3", "line 1: 'a 1 10 3' is malformed"},
      {"f", "line 1: 'f' is malformed"},
      {"a 1 -10", "line 1: '-10' is not a whole number"},
      {"a 1 1e3", "'1e3' is not a whole number"},
      {"a 1 18446744073709551616", "below 2^64"},
      {"a 1 10\0\x1b"s, R"('10\x00\x1b' is not)"},
      {"a\xc2\xa0"
       "1 10",
       R"('a\xc2\xa01 10' is malformed)"},
      {"# c\ra 7 10\rf 7\r", "line 1: a line ends with CR alone; convert the file with tr"},
      {"a 1 1\n# c\ra 7 10\n", "line 2: a line ends with CR alone"},
      {"\xff\xfe#\0 \0c\0\r\0\n\0"s, "line 1: this is not UTF-8 text; convert UTF-16 with iconv"},
      {"\xfe\xff\0#\0 \0c\0\n"s, "UTF-16"},
      {"#\0\n\0a\0 \0"s, "UTF-16"},
      {"# " + std::string(size_t{1} << 20, 'x') + "\n", "line 1: the line is longer than 1 MiB"},
      {"a 1 18446744073709551615\na 2 1", "line 2: the live bytes pass 2^64"},
      {"a 1 10\r\nf 1\r\nf 1\r\n", "line 3: double free of id 1: it was freed on line 2"},
      {"# c\nf 9", "line 2: unknown id 9"},
      {"a 1 10\na 1 10", "line 2: id 1 is allocated again, but is live since line 1"},
      {"# polydev-trace 2\n", "line 1: the trace has format version 2"},
      {"\x1f\x8b\x08", "gzip"},
  };
  for (const auto& [text, message] : refusals) {
    EXPECT_THAT([&] { ParseTrace(text, "t"); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(message)))
        << text;
  }
}

TEST(Trace, WithIdsInAnyPatternIsRead) {
  // Multiples of a prime, which the standard hash tables use as their size.
  std::string text = "# polydev-trace 1\n";
  for (uint64_t id = 0; id < uint64_t{85229} * 80000; id += 85229)
    text.append("a ").append(std::to_string(id)).append(" 1 ").append(std::to_string(id)) += '\n';
  const Trace trace = ParseTrace(text, "t");
  EXPECT_EQ(trace.peak_live, 80000);
  EXPECT_EQ(trace.streams, 64);
}

TEST(ReadTrace, ReadsLinesThatSpanItsChunks) {
  std::string text = "#" + std::string(200'000, 'x') + "\n";
  for (int i = 0; i < 50'000; ++i) text += "a 1 123456\r\n\nf 1\r\n";
  const Trace trace = ReadTrace(test::WriteFile(test::TempFolder() + "/trace", text + "a 2 7"));
  EXPECT_EQ(trace.steps.size(), 100'001);
  EXPECT_EQ(trace.lines.back(), 150'002);
  EXPECT_EQ(trace.peak_live, 123456);
}

TEST(ReadTrace, RefusesABadLineWithoutWaitingForTheRest) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  ASSERT_EQ(write(ends[1], "a 1 8\nhello\n", 12), 12);  // The pipe stays open.
  ASSERT_EQ(dup2(ends[0], STDIN_FILENO), STDIN_FILENO);
  EXPECT_THAT([] { ReadTrace("-"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("input, line 2: 'hello'")));
}

TEST(ReadTrace, RefusesAFileAboveItsLimit) {
  const std::string path = test::WriteFile(test::TempFolder() + "/trace", "");
  std::filesystem::resize_file(path, uint64_t{1} << 31);
  EXPECT_THAT([&] { ReadTrace(path); }, testing::ThrowsMessage<Error>(testing::HasSubstr("1 GiB")));
  EXPECT_THAT([] { ReadTrace("/dev/zero"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("1 MiB")));
}

}  // namespace
}  // namespace polydev::replay
