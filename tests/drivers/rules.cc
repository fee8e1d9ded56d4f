#include "tests/drivers/rules.h"

#include <unistd.h>
#include <cstdio>
#include <cstdlib>

namespace polydev::simulated {
namespace {

struct Counts {
  static Counts& Get() {
    static auto* counts = new Counts;
    return *counts;
  }

  std::mutex mutex;
  std::map<std::string, int64_t> values;
};

}  // namespace

void Violation(const std::string& rule) {
  (void)std::fprintf(stderr, "simulated driver: %s\n", rule.c_str());
  _exit(70);
}

int64_t Setting(const std::string& name, int64_t if_unset) {
  const char* value = std::getenv(("SIMULATED_" + name).c_str());
  return value != nullptr ? std::stoll(value) : if_unset;
}

void Count(const std::string& name, int64_t change) {
  const std::lock_guard guard(Counts::Get().mutex);
  Counts::Get().values[name] += change;
}

extern "C" __attribute__((visibility("default"))) int64_t simulated_count(const char* name) {
  const std::lock_guard guard(Counts::Get().mutex);
  return Counts::Get().values[name];
}

}  // namespace polydev::simulated
