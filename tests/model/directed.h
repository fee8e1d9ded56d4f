// What the directed tests share. Each pins one rule of order, errors or waits with a short program.
#ifndef POLYDEV_TESTS_MODEL_DIRECTED_H_
#define POLYDEV_TESTS_MODEL_DIRECTED_H_

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/model/local_group.h"
#include "tests/model/platform.h"
#include "tests/support/product.h"

namespace polydev::test::model {

inline constexpr uint64_t kWord = sizeof(int32_t);

// Runs a test on the platform that its parameter names.
class PlatformTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { Use(platform); }

  Device device(int index = 0) const { return Device(platform.places.at(index)); }
  Stream NewStream(int index = 0) const { return Stream::Create(device(index)); }

  const Platform platform = PlatformNamed(GetParam());
};

inline std::string NameOfPlatform(const testing::TestParamInfo<std::string>& name) {
  return name.param;
}

// A buffer of one word. These two wait on streams of their own, so they clear no test's error.
Buffer Word(Device device, int32_t value);
int32_t ValueOf(const Buffer& word);

Collective SumOf(const Buffer& word);

// Queues a host function that fails with POLYDEV_FAILED.
void QueueFailure(const Stream& stream);

// What synchronising a stream or an event gives.
polydev_status Await(const Stream& stream, Timeout timeout = kPatience);
polydev_status Await(const Event& event, Timeout timeout = kPatience);

}  // namespace polydev::test::model

#endif  // POLYDEV_TESTS_MODEL_DIRECTED_H_
