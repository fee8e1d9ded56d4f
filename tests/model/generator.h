// Seeded random programs.
#ifndef POLYDEV_TESTS_MODEL_GENERATOR_H_
#define POLYDEV_TESTS_MODEL_GENERATOR_H_

#include <cstdint>
#include <set>
#include <string>

#include "tests/model/program.h"

namespace polydev::test::model {

// What a program may do besides copies, fills, host functions, events and waits.
enum class Feature {
  kFailures,       // Host functions that fail.
  kGates,          // Host functions that hold their stream.
  kHookFaults,     // POLYDEV_SIM_FAULTS
  kBadCalls,       // Calls that must be refused.
  kOtherBackend,   // Work on the third device.
  kFarCopies,      // Copies from or to another device than the stream's.
  kReuse,          // Releasing and allocating buffers.
  kDraws,          // Random numbers, whose generator all streams of a device share.
  kCaptures,       // Captures and replays.
  kPools,          // Graphs that share a pool.
  kGraphInputs,    // Buffers that are allocated in a capture, and that the graph reads first.
  kGroups,         // Collectives.
  kRankByRank,     // Collectives that each rank starts in a call of its own.
  kLooseTasks,     // Collectives whose tasks no stream waits for.
  kAbsentRank,     // A collective that one rank never calls.
  kGraphGroups,    // Captured collectives.
  kBesideCapture,  // Eager collectives during a capture.
};

using Features = std::set<Feature>;

// All features but those that `without` lists, such as "gates,hook_faults". Throws on other names.
Features AllFeaturesBut(const std::string& without);

// Writes a program of about `length` steps, which the model admits. Faults tend to lie in pairs of
// features, so each seed chooses its own few from `allowed` and uses those often.
Program Generate(const Platform& platform, uint64_t seed, size_t length, const Features& allowed);

}  // namespace polydev::test::model

#endif  // POLYDEV_TESTS_MODEL_GENERATOR_H_
