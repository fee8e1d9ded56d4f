#include "tests/support/fuzz.h"

#include <array>
#include <cstdlib>
#include <random>
#include <sstream>

namespace polydev::test {
namespace {

int Scale() {
  const char* scale = std::getenv("FUZZ_SCALE");
  return scale != nullptr ? std::stoi(scale) : 1;
}

void Change(std::string& text, const std::string& other, std::mt19937_64& random) {
  static constexpr std::array kWords = {"0",
                                        "1",
                                        "-1",
                                        "255",
                                        "256",
                                        "2147483647",
                                        "2147483648",
                                        "4294967296",
                                        "18446744073709551615",
                                        "18446744073709551616",
                                        "1e308",
                                        "nan",
                                        ",",
                                        ":",
                                        "-",
                                        "=",
                                        "{",
                                        "}",
                                        "#",
                                        " ",
                                        "\t",
                                        "\n",
                                        "\r",
                                        "\xef\xbb\xbf",
                                        "\xff\xff\xff\xff\xff\xff\xff\x7f"};
  // Formats keep their headers at the start.
  const size_t at =
      random() % (std::min(text.size(), random() % 2 == 0 ? size_t{512} : SIZE_MAX) + 1);
  const size_t length = random() % 9;
  const std::string word = kWords.at(random() % kWords.size());
  switch (random() % 8) {
    case 0: text.erase(at, length); break;
    case 1: text.resize(at); break;
    case 2: text.insert(at, word); break;
    case 3: text.replace(at, word.size(), word); break;
    case 4: text.insert(at, other, random() % (other.size() + 1), 4 * length); break;
    case 5: text.insert(at, length * length * length, word[0]); break;
    default: text.replace(at, 1, 1, static_cast<char>(random()));
  }
}

}  // namespace

void Mutate(std::vector<std::string> seeds, int rounds,
            const std::function<bool(const std::string&)>& accepts) {
  rounds *= Scale();
  for (const std::string& seed : seeds) ASSERT_TRUE(accepts(seed)) << testing::PrintToString(seed);
  std::mt19937_64 random(10);
  const size_t given = seeds.size();
  seeds.resize(4 * given, seeds[0]);
  int accepted = 0;
  for (int round = 0; round < rounds; ++round) {
    std::string input = seeds[random() % seeds.size()];
    for (uint64_t changes = random() % 3; changes < 3; ++changes)
      Change(input, seeds[random() % given], random);
    const bool taken = accepts(input);
    ASSERT_FALSE(testing::Test::HasFailure()) << testing::PrintToString(input.substr(0, 2000));
    accepted += taken ? 1 : 0;
    if (taken && input.size() < 100000) seeds[given + random() % (3 * given)] = input;
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, rounds);
}

void ForChangedCopies(const std::string& seed, int rounds,
                      const std::function<void(const std::string&)>& visit) {
  std::mt19937_64 random(10);
  for (int round = 0; round < rounds * Scale(); ++round) {
    std::string input = seed;
    Change(input, seed, random);
    visit(input);
    ASSERT_FALSE(testing::Test::HasFailure()) << testing::PrintToString(input);
  }
}

void SetOnlyVariables(const std::string& lines) {
  clearenv();
  std::istringstream stream(lines);
  for (std::string name, value; std::getline(std::getline(stream, name, '='), value);)
    setenv(name.c_str(), value.c_str(), 1);
}

}  // namespace polydev::test
