#include <iostream>
#include <polydev/polydev.hpp>

#include "tools/cli/commands.h"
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

}  // namespace

int Doctor(bool json) {
  std::vector<Fact> facts;
  Check(Api().diagnose(
      [](void* all, const char* section, const char* subject, const char* text, uint32_t problem) {
        static_cast<std::vector<Fact>*>(all)->push_back({section, subject, text, problem != 0});
      },
      &facts));
  (json ? PrintJson : PrintText)(facts);
  return kSuccess;
}

}  // namespace polydev::cli
