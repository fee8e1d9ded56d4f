// The installed tree, as tests see it. Linking this makes the C++ wrapper load that tree's library.
#ifndef POLYDEV_TESTS_SUPPORT_PRODUCT_H_
#define POLYDEV_TESTS_SUPPORT_PRODUCT_H_

#include <polydev/sim.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <polydev/polydev.hpp>
#include <string>
#include <vector>

#include "tests/support/system.h"

namespace polydev::test {

using Bytes = std::vector<uint8_t>;

inline constexpr uint64_t kMiB = uint64_t{1} << 20;
inline constexpr std::chrono::milliseconds kMoment(20);

std::string TreePath(const std::string& path = "");

// Runs the `polydev` command.
Outcome Polydev(std::vector<std::string> args);

// The file of one of the plugins in tests/plugins.
std::string FakePath(const std::string& name);
// Puts those plugins on the search path.
void UseFakes(std::initializer_list<std::string> names);
// What they have done since, a line each: "acme loaded", "acme init", "acme mem_alloc".
std::string FakeLog();

void UseSim(int devices, const std::string& hidden_tables = "");
const polydev_sim_table& SimDriver(Device device);
int64_t SimCount(Device device, const char* name);

// Expects `call` to throw an Error of that status, whose message has all of `parts`.
void ExpectError(polydev_status status, const std::function<void()>& call,
                 std::initializer_list<std::string> parts = {});
// The same for the result of a C function.
void ExpectStatus(polydev_status status, polydev_status actual,
                  std::initializer_list<std::string> parts = {});

Bytes RandomBytes(size_t size, uint64_t seed);
// These two wait, on the default stream.
Buffer Upload(Device device, const Bytes& bytes);
Bytes Download(const Buffer& buffer);

// Waits, for 30 s at most, and returns whether `condition` came true.
bool Eventually(const std::function<bool()>& condition);

// Holds a stream until it is opened or destroyed, so that a test decides what is still queued.
class Gate {
 public:
  explicit Gate(const Stream& stream);
  ~Gate() { Open(); }

  void Open() const { *open_ = true; }

 private:
  std::shared_ptr<std::atomic<bool>> open_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace polydev::test

#endif  // POLYDEV_TESTS_SUPPORT_PRODUCT_H_
