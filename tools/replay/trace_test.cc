#include "tools/replay/trace.h"
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <filesystem>
#include <polydev/polydev.hpp>
#include "tests/support/fuzz.h"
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
  std::string utf16 = "\xff\xfe";
  for (const char c : "a 7 10\r\na 3 0\r\nf 7\r\na 7 5\r\n"s) utf16 += {c, '\0'};
  for (const std::string& text :
       {"a 7 10\na 3 0\nf 7\na 7 5\n"s, "a 7 10\r\na 3 0\r\nf 7\r\na 7 5"s,
        "# c\ra 7 10\ra 3 0\rf 7\ra 7 5\r"s,
        "\xef\xbb\xbf# c\n\n a\t7\t10 \n\t\r\na  3 0 # why\nf 07\na 7 5\n\n"s, utf16}) {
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
      {"a 1 10\0\x1b"s,
       "'10?"
       "?' is not"},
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

TEST(Fuzz, ATraceThatIsAcceptedCanBePlayed) {
  test::Fuzz<Error>({"a 1 4096\r\na 2 1\nf 1 # gone\n",
                     "# polydev-trace 1\na 7 40 1 15 256 512\nf 7 2 29 0 512\n",
                     "\xff\xfe"
                     "a\0 \0001\0 \0002\0"s},
                    [](const std::string& text) {
                      const Trace trace = ParseTrace(text, "trace");
                      std::vector<bool> live(trace.slots);
                      for (const Step& step : trace.steps) {
                        ASSERT_NE(live.at(step.slot), step.allocates);
                        live.at(step.slot) = step.allocates;
                        ASSERT_LT(step.stream, trace.streams);
                      }
                    });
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
