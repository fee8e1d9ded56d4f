// `polydev doctor`.

#include <algorithm>
#include <iostream>
#include <polydev/polydev.hpp>

#include "tools/cli/commands.h"
#include "tools/cli/guarded_start.h"
#include "tools/cli/json.h"
#include "tools/cli/table.h"

namespace polydev::cli {
namespace {

struct Fact {
  std::string section;
  std::string subject;
  std::string text;
  bool problem;
};

void PrintText(const std::vector<Fact>& facts) {
  size_t problems = 0;
  for (auto fact = facts.begin(); fact != facts.end();) {
    const std::string& section = fact->section;
    Table table;
    for (; fact != facts.end() && fact->section == section; ++fact) {
      table.Add({(fact->problem ? "! " : "  ") + fact->subject, fact->text});
      problems += fact->problem ? 1 : 0;
    }
    std::cout << section << '\n';
    table.Print();
    std::cout << '\n';
  }
  if (problems == 0) {
    std::cout << "No problems found.\n";
  } else {
    std::cout << problems << (problems == 1 ? " problem" : " problems")
              << " found, marked with '!'.\n";
  }
}

void PrintJson(const std::vector<Fact>& facts) {
  std::vector<Json> items;
  items.reserve(facts.size());
  for (const Fact& f : facts) {
    items.push_back(Json::Object({{"section", f.section},
                                  {"subject", f.subject},
                                  {"text", f.text},
                                  {"problem", f.problem}}));
  }
  Json::Object({{"facts", Json::Array(items)}}).Print();
}

std::vector<Fact> Diagnose(const LeftOut& left_out) {
  std::vector<Fact> facts;
  Check(Api().diagnose(
      [](void* all, const char* section, const char* subject, const char* text, uint32_t problem) {
        static_cast<std::vector<Fact>*>(all)->push_back({section, subject, text, problem != 0});
      },
      &facts));
  for (const FaultyBackend& backend : left_out.backends) {
    // A shadowed file of the same name comes later.
    const auto fact = std::ranges::find_if(facts, [&](const Fact& candidate) {
      return candidate.section == "Backends" && candidate.subject == backend.name;
    });
    if (fact == facts.end()) continue;
    fact->problem = true;
    fact->text = "rejected: " + backend.fault + "\n" + backend.path +
                 "\nPrograms that start this backend will fail alike; POLYDEV_BACKENDS=-" +
                 backend.name + " leaves it out, as the rest of this report does";
  }
  for (Fact& fact : facts) fact.text = left_out.Correct("", fact.text);
  return facts;
}

}  // namespace

int Doctor(bool json) {
  return WithBackendsStarted([&](const LeftOut& left_out) {
    (json ? PrintJson : PrintText)(Diagnose(left_out));
    return kSuccess;
  });
}

}  // namespace polydev::cli
