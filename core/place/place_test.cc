#include "core/place/place.h"

#include <gtest/gtest.h>
#include <regex.h>

#include <random>

#include <set>
#include "core/base/error.h"
#include "core/place/place_set.h"

namespace polydev::core {
namespace {

TEST(Place, AcceptsEitherCaseSpaceAroundAndLeadingZeroes) {
  EXPECT_EQ(ParsePlace("CPU"), (Place{"cpu", std::nullopt}));
  EXPECT_EQ(ParsePlace(" SIM:01\r\n"), (Place{"sim", 1}));
  EXPECT_EQ(ParsePlace("acme_2:2147483647"), (Place{"acme_2", 2147483647}));
  EXPECT_EQ(ParsePlace("a:" + std::string(100, '0') + "7"), (Place{"a", 7}));
  EXPECT_EQ(ParsePlace(std::string(31, 'x')).type.size(), 31);
}

TEST(Place, RefusesWhatLiesJustBeyondTheLimits) {
  for (const std::string& text :
       {std::string(32, 'x'), std::string("a:2147483648"), std::string("a:18446744073709551617"),
        std::string("_a"), std::string("a\0:1", 4), std::string("a:\xd9\xa1")}) {
    EXPECT_EQ(TryParsePlace(text), std::nullopt) << text;
  }
}

TEST(Place, AMessageEscapesAndShortensTheText) {
  try {
    ParsePlace("\x1b[2J" + std::string(100000, 'x'));
    FAIL();
  } catch (const Error& error) {
    const std::string message = error.what();
    EXPECT_NE(message.find("'\\x1b[2Jxx"), std::string::npos);
    EXPECT_LT(message.size(), 500);
  }
}

// The grammar, written a second way.
std::optional<Place> Model(const regex_t& grammar, const std::string& text) {
  regmatch_t parts[4];
  if (regexec(&grammar, text.c_str(), 4, parts, 0) != 0) return std::nullopt;
  Place place;
  for (regoff_t i = parts[1].rm_so; i < parts[1].rm_eo; ++i)
    place.type += static_cast<char>(std::tolower(text[i]));
  if (parts[3].rm_so < 0) return place;
  const double index = std::stod(text.substr(parts[3].rm_so));
  if (index > 2147483647) return std::nullopt;
  place.index = static_cast<uint32_t>(index);
  return place;
}

TEST(Place, AgreesWithItsGrammarOnRandomTextAndPrintsBack) {
  regex_t grammar;
  ASSERT_EQ(regcomp(&grammar, "^[[:space:]]*([A-Za-z][A-Za-z0-9_]{0,30})(:([0-9]+))?[[:space:]]*$",
                    REG_EXTENDED),
            0);
  const std::vector<std::string> pieces = {
      "sim", "GPU", "x",  "_",    ":", ":", ":", "0", "1",        "007",           "214748364",
      "8",   " ",   "\t", "\r\n", "-", "+", ",", ".", "\xc3\xa9", "abcdefghijklmn"};
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 50000; ++round) {
    std::string text = random() % 2 == 0 ? "Sim" : "";
    for (auto count = random() % 5; count > 0; --count) text += pieces[random() % pieces.size()];
    const auto place = TryParsePlace(text);
    ASSERT_EQ(place, Model(grammar, text)) << Quote(text);
    if (!place) continue;
    ++accepted;
    ASSERT_EQ(ParsePlace(ToString(*place)), *place);
  }
  regfree(&grammar);
  EXPECT_GT(accepted, 5000);
  EXPECT_LT(accepted, 45000);
}

TEST(PlaceSet, AboveItsLengthLimitIsRefused) {
  EXPECT_THROW(ParsePlaceSet("gpu:" + std::string(5000, '0')), Error);
}

}  // namespace
}  // namespace polydev::core
