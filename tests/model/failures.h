// What the model knows about failures.
#ifndef POLYDEV_TESTS_MODEL_FAILURES_H_
#define POLYDEV_TESTS_MODEL_FAILURES_H_

#include <algorithm>
#include <vector>

#include "tests/model/id_set.h"

namespace polydev::test::model {

enum class Fails { kNo, kMaybe, kYes };

// The causes of failure in one program. Each piece of work has a set of causes, which grows along
// the program's waits, and the work fails exactly if one of them does. A failing host function is a
// certain cause. Others are uncertain: the contract does not say which operation makes a hook's Nth
// call, for example. What the host then observes settles them.
class Failures {
 public:
  int Add(Fails fails) {
    causes_.push_back(fails);
    return static_cast<int>(causes_.size()) - 1;
  }

  Fails Of(const IdSet& causes) const {
    Fails worst = Fails::kNo;
    for (const int cause : causes.ids()) worst = std::max(worst, causes_[cause]);
    return worst;
  }
  bool MayFail(const IdSet& causes) const { return Of(causes) != Fails::kNo; }

  // Makes a cause at least uncertain. Returns whether that changed it.
  bool Suspect(int cause) {
    if (causes_[cause] != Fails::kNo) return false;
    causes_[cause] = Fails::kMaybe;
    return true;
  }

  void SawSuccess(const IdSet& causes) {
    for (const int cause : causes.ids()) causes_[cause] = Fails::kNo;
  }

  void SawFailure(const IdSet& causes) {
    IdSet suspects;
    for (const int cause : causes.ids()) {
      if (causes_[cause] != Fails::kNo) suspects.Add(cause);
    }
    const std::vector<int> ids = suspects.ids();
    if (ids.size() == 1) causes_[ids[0]] = Fails::kYes;
    if (!ids.empty()) seen_.push_back(suspects);
  }

  // Whether the host has already been told of a failure among these causes.
  bool WasSeen(const IdSet& causes) const {
    return std::ranges::any_of(seen_, [&](const IdSet& seen) { return causes.Includes(seen); });
  }

 private:
  std::vector<Fails> causes_;
  std::vector<IdSet> seen_;  // For each error that the host saw, the causes that could explain it.
};

}  // namespace polydev::test::model

#endif  // POLYDEV_TESTS_MODEL_FAILURES_H_
