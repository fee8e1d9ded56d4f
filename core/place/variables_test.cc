#include "core/place/variables.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "core/base/error.h"
#include "tests/support/system.h"

namespace polydev::core {
namespace {

using Numbers = std::vector<uint32_t>;

// As people write lists: with or without spaces, and sometimes a last comma.
std::string Spell(const std::vector<std::string>& entries, std::mt19937& random) {
  const auto space = [&] { return random() % 4 == 0 ? " " : ""; };
  std::string text;
  for (const std::string& entry : entries) text += Concat(space(), entry, space(), ",");
  if (!text.empty() && random() % 4 != 0) text.pop_back();
  return text;
}

template <class Parse>
void ExpectMalformed(const std::string& value, const Parse& parse) {
  try {
    parse("THE_NAME", value);
    ADD_FAILURE() << Quote(value) << " was accepted";
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), POLYDEV_INVALID_ARGUMENT);
    test::ExpectMentions(error.what(), {"THE_NAME=" + Quote(value), "expected"});
  }
}

DeviceMask Mask(std::string_view name, std::string_view value) { return {name, value}; }
BackendFilter Filter(std::string_view name, std::string_view value) { return {name, value}; }

TEST(DeviceMask, KeepsTheOrderUpToTheFirstEntryThatIsNoDevice) {
  std::mt19937 random(2);
  for (int round = 0; round < 5000; ++round) {
    std::vector<int> entries(12);
    std::iota(entries.begin(), entries.end(), -2);
    std::ranges::shuffle(entries, random);
    entries.resize(random() % 6);
    const int count = static_cast<int>(random() % 10);

    std::vector<std::string> words;
    Numbers expected;
    for (const int entry : entries) {
      if (entry >= 0 && entry < count && expected.size() == words.size()) expected.push_back(entry);
      words.push_back(std::to_string(entry));
    }
    const std::string value = Spell(words, random);
    ASSERT_EQ(Mask("M", value).Apply(count), expected) << value << " of " << count;
  }
}

TEST(DeviceMask, RefusesADeviceThatIsListedTwice) { ExpectMalformed("1,0,01", Mask); }

TEST(Positions, AreReadBackAsWritten) {
  std::mt19937 random(3);
  for (int round = 0; round < 5000; ++round) {
    Numbers expected(1 + random() % 5);
    std::vector<std::string> words;
    for (uint32_t& position : expected) {
      position = static_cast<uint32_t>(random() >> (1 + random() % 31));
      words.push_back(std::to_string(position));
    }
    ASSERT_EQ(ParsePositions("P", Spell(words, random)), expected);
  }
  ExpectMalformed("-1", ParsePositions);
}

TEST(Lists, OneBadEntryAnywhereMakesTheValueMalformed) {
  const std::vector<std::string> bad = {"a b",        "1.5", "+1", "0x1", "1_0",
                                        "4294967296", "--1", "-",  "0;1", "\xff"};
  std::mt19937 random(4);
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::string> numbers = {"0", "1", "2"};
    std::vector<std::string> names = {"a", "b", "c"};
    const size_t at = random() % 3;
    numbers[at] = names[at] = at < 2 && random() % 5 == 0 ? "" : bad[random() % bad.size()];
    ExpectMalformed(Spell(numbers, random), Mask);
    ExpectMalformed(Spell(numbers, random), ParsePositions);
    ExpectMalformed(Spell(names, random), Filter);
  }
}

TEST(BackendFilter, PermitsExactlyWhatItSaysAndAlwaysCpu) {
  const std::vector<std::string> all = {"cpu", "sim", "sim2", "acme", "s"};
  std::mt19937 random(5);
  for (int round = 0; round < 2000; ++round) {
    const bool excludes = random() % 2 == 0;
    const auto chosen = 1 + random() % 31;
    std::vector<std::string> words;
    for (size_t i = 0; i < all.size(); ++i) {
      if ((chosen >> i & 1) != 0)
        words.push_back((excludes ? "-" : "") + (random() % 2 == 0 ? all[i] : Upper(all[i])));
    }
    const BackendFilter filter("F", Spell(words, random));
    for (size_t i = 0; i < all.size(); ++i) {
      ASSERT_EQ(filter.Permits(all[i]), i == 0 || ((chosen >> i & 1) != 0) != excludes);
    }
  }
}

TEST(BackendFilter, RefusesAMixOfBothForms) { ExpectMalformed("sim,-acme", Filter); }

}  // namespace
}  // namespace polydev::core
