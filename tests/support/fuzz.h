// Seeded fuzzing. The sanitizers judge it too. FUZZ_SCALE multiplies the rounds.
#ifndef POLYDEV_TESTS_SUPPORT_FUZZ_H_
#define POLYDEV_TESTS_SUPPORT_FUZZ_H_

#include <gtest/gtest.h>
#include <functional>
#include <string>
#include <vector>

namespace polydev::test {

// Gives `accepts` the seeds, which it must accept, then changed copies of whatever it has accepted.
// It must accept some of those and refuse some.
void Mutate(std::vector<std::string> seeds, int rounds,
            const std::function<bool(const std::string&)>& accepts);

// `parse` refuses by throwing a `Refusal` with a short message. Any other exception is a failure.
template <class Refusal, class Parse>
void Fuzz(std::vector<std::string> seeds, const Parse& parse, int rounds = 5000) {
  Mutate(std::move(seeds), rounds, [&](const std::string& input) {
    try {
      parse(input);
      return true;
    } catch (const Refusal& refusal) {
      const std::string message = refusal.what();
      EXPECT_TRUE(!message.empty() && message.size() < 2000) << message;
      return false;
    }
  });
}

// For what has no verdict but that it ends well.
void ForChangedCopies(const std::string& seed, int rounds,
                      const std::function<void(const std::string&)>& visit);

// Makes lines of NAME=VALUE the whole environment.
void SetOnlyVariables(const std::string& lines);

}  // namespace polydev::test

#endif  // POLYDEV_TESTS_SUPPORT_FUZZ_H_
