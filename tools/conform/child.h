// Running a plugin's code in a child process, so that a crash or a hang is only a verdict.
#ifndef POLYDEV_TOOLS_CONFORM_CHILD_H_
#define POLYDEV_TOOLS_CONFORM_CHILD_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

namespace polydev::conform {

enum class Verdict : uint8_t { kPassed, kFailed, kSkipped };

struct Finding {
  Verdict verdict = Verdict::kFailed;
  std::string hook;  // The one that failed, crashed or hung, if that is known.
  std::string expected;
  std::string actual;  // Or why it was skipped, or what `body` returned.
  std::string output;  // The end of what the child printed.
  double seconds = 0;
};

// The child, and all that it has started, is killed at the deadline.
Finding RunInChild(const std::function<std::string()>& body,
                   std::chrono::duration<double> deadline);

// For any thread of the child. They end it at once: unwinding would free memory under queued work.
[[noreturn]] void Fail(const std::string& expected, const std::string& actual,
                       const char* hook = "");
[[noreturn]] void Skip(const std::string& missing);

inline void Expect(bool holds, const std::string& expected, const std::string& actual) {
  if (!holds) Fail(expected, actual);
}

// Tells the parent which hook the thread is in, in case it never comes back.
class InHook {
 public:
  explicit InHook(const char* hook);
  InHook(const InHook&) = delete;
  InHook& operator=(const InHook&) = delete;
  ~InHook();
};

}  // namespace polydev::conform

#endif  // POLYDEV_TOOLS_CONFORM_CHILD_H_
