// Running a program against the model, and shrinking one that fails.
#ifndef POLYDEV_TESTS_MODEL_RUNNER_H_
#define POLYDEV_TESTS_MODEL_RUNNER_H_

#include <chrono>
#include <string>

#include "tests/model/program.h"

namespace polydev::test::model {

struct Verdict {
  std::string complaint;   // Empty if the product kept its contract.
  std::string transcript;  // The steps that ran, each with its answer.
};

// Runs the program in a process of its own, since the library reads its variables once and may
// crash or hang. The calling process must not have used Polydev. A step that the model does not
// admit, because an earlier call was refused or has been removed, is left out. A step that takes
// longer than `patience` counts as blocked; no correct step waits for more than a moment.
Verdict Run(const Platform& platform, const Program& program, std::chrono::milliseconds patience);

// Removes steps from a program that gave `verdict` for as long as the complaint stays of the same
// kind, or until `budget` is spent. Returns the verdict of the shortest such program.
Verdict Shrink(const Platform& platform, Program program, Verdict verdict,
               std::chrono::milliseconds budget);

}  // namespace polydev::test::model

#endif  // POLYDEV_TESTS_MODEL_RUNNER_H_
