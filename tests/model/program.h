// The programs that the generator writes, the runner executes and the model judges.
#ifndef POLYDEV_TESTS_MODEL_PROGRAM_H_
#define POLYDEV_TESTS_MODEL_PROGRAM_H_

#include <polydev/types.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/model/platform.h"

namespace polydev::test::model {

// A program names its objects by number. Every word of a buffer holds the same value.
inline constexpr int kStreams = 6;
inline constexpr int kBuffers = 12;
inline constexpr int kEvents = 6;
inline constexpr int kGraphs = 3;

// The patient group's timeout never expires in a test. The hasty group's is short, so it takes only
// a collective that a rank never calls, and then the collectives that follow that failure.
inline constexpr int kPatientGroup = 0;
inline constexpr int kHastyGroup = 1;

inline uint32_t FirstValueOf(int buffer) { return buffer + 1; }

enum class Kind {
  kFill,         // buffers[0] = the step's id
  kCopy,         // buffers[0] = buffers[1]
  kDraw,         // buffers[0] = random bits
  kHost,         // A host function that succeeds.
  kFailingHost,  // A host function that fails.
  kGate,         // A host function that holds its stream until the next kOpenGates.
  kOpenGates,
  kRecord,
  kWait,
  kRelease,
  kAllocate,
  kAllReduce,  // In place, with a stream, a buffer and an event for each rank that calls.
  kBegin,      // With two streams, it captures a graph for each rank.
  kEnd,
  kReplay,
  kBadCall,  // A call that must be refused.
  kAwaitStream,
  kAwaitEvent,
  kSynchronizeDevice,  // Of streams[0]. It is repeated until it reports no error.
  kRead,               // The host compares a buffer with the model.
};

enum class Mode {
  kPlain,
  // Of kAllReduce, which otherwise runs on the group's own stream.
  kOnStream,
  kBlocking,
  // Of kAwaitStream and kAwaitEvent, which otherwise wait until the end.
  kBrief,
  kQuery,
  // Of kBegin, which otherwise gives the graph a pool of its own.
  kSharedPool,
  // Of kBadCall.
  kFillPastTheEnd,
  kHostWithBadFlags,
  kLastRankWithBadType,
};

// One call, or one for each rank.
struct Step {
  Kind kind;
  Mode mode = Mode::kPlain;
  std::vector<int> streams;
  std::vector<int> buffers;
  std::vector<int> events;
  int graph = 0;
  int group = kPatientGroup;
  bool rank_by_rank = false;  // Whether each rank starts its collective in a call of its own.
  uint32_t id = 0;            // Unique in its program.
};

// What the product answered to a step.
struct Answer {
  bool ok() const { return status[0] == POLYDEV_OK && status[1] == POLYDEV_OK; }

  std::array<polydev_status, 2> status = {POLYDEV_OK, POLYDEV_OK};  // For each of its streams.
  int errors = 0;                                                   // Of kSynchronizeDevice.
  std::vector<uint32_t> words;                                      // Of kRead.
};

struct Program {
  std::string faults;  // POLYDEV_SIM_FAULTS
  std::string delay;   // POLYDEV_SIM_DELAY
  uint64_t seed = 0;
  std::vector<Step> steps;
};

// The steps that end every program: they wait for all of its work and read every buffer.
std::vector<Step> Epilogue(const Platform& platform);

// One line, such as "s1.wait(e0)".
std::string Describe(const Step& step, const Platform& platform);
// Says which device each stream and buffer is on, and which variables are set.
std::string Legend(const Program& program, const Platform& platform);

}  // namespace polydev::test::model

#endif  // POLYDEV_TESTS_MODEL_PROGRAM_H_
