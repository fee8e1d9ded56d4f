// Running `polydev conform`, and reading its report.
#ifndef POLYDEV_TESTS_CONFORM_REPORT_H_
#define POLYDEV_TESTS_CONFORM_REPORT_H_

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/support/json.h"
#include "tests/support/product.h"

namespace polydev::test {

struct Report {
  explicit Report(std::vector<std::string> args) {
    args.insert(args.begin(), {"conform", "--json"});
    outcome = Polydev(args);
    json = ParseJson(outcome.out);
  }

  // A member of the case of that name.
  std::string Of(const std::string& name, const std::string& member) const {
    const std::string suffix = "/" + member;
    for (const std::string& item : Items(json, "/cases")) {
      if (json.at(item + "/name") == name) return json.at(item + suffix);
    }
    return "no such case";
  }

  // The names of the cases with that status, each followed by a space.
  std::string With(const std::string& status) const {
    std::string names;
    for (const std::string& item : Items(json, "/cases")) {
      if (json.at(item + "/status") == status) names += json.at(item + "/name") + " ";
    }
    return names;
  }

  // No case fails, and none of `must_run` is skipped.
  void ExpectConforms(std::initializer_list<std::string> must_run) const {
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(With("failed"), "");
    for (const std::string& name : must_run)
      EXPECT_EQ(Of(name, "status"), "passed") << name << "\n" << outcome.err;
  }

  Outcome outcome;
  FlatJson json;
};

}  // namespace polydev::test

#endif  // POLYDEV_TESTS_CONFORM_REPORT_H_
