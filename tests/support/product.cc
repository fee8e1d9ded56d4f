#include "tests/support/product.h"

#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <thread>

namespace polydev::test {
namespace {

class TreeEnvironment : public testing::Environment {
  void SetUp() override { SetEnv("POLYDEV_LIBRARY", TreePath("lib/libpolydev.so.1")); }
};

[[gnu::constructor]] void RegisterEnvironment() {
  testing::AddGlobalTestEnvironment(new TreeEnvironment);
}

}  // namespace

std::string TreePath(const std::string& path) { return DataPath("tree/" + path); }

Outcome Polydev(std::vector<std::string> args) {
  args.insert(args.begin(), TreePath("bin/polydev"));
  return Execute(args);
}

std::string FakePath(const std::string& name) {
  return DataPath("tests/plugins/libpolydev_" + name + ".so");
}

void UseFakes(std::initializer_list<std::string> names) {
  std::string path;
  for (const std::string& name : names) path += FakePath(name) + ":";
  SetEnv("POLYDEV_PLUGIN_PATH", path);
  SetEnv("FAKE_LOG", TempFolder() + "/log");
}

std::string FakeLog() {
  const char* path = std::getenv("FAKE_LOG");
  if (path == nullptr) throw std::logic_error("call UseFakes first");
  return ReadFile(path);
}

void UseSim(int devices, const std::string& hidden_tables) {
  SetEnv("POLYDEV_SIM_DEVICES", std::to_string(devices));
  SetEnv("POLYDEV_SIM_HIDE", hidden_tables);
}

const polydev_sim_table& SimDriver(Device device) {
  return device.VendorTable<polydev_sim_table>(POLYDEV_TABLE_SIM);
}

int64_t SimCount(Device device, const char* name) {
  const polydev_sim_table& driver = SimDriver(device);
  return driver.count(driver.ordinal, name);
}

void ExpectError(polydev_status status, const std::function<void()>& call,
                 std::initializer_list<std::string> parts) {
  try {
    call();
    ADD_FAILURE() << "it succeeded; expected '" << Api().status_name(status)
                  << "' about: " << (parts.size() != 0 ? *parts.begin() : "");
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), status) << error.what();
    ExpectMentions(error.what(), parts);
  }
}

void ExpectStatus(polydev_status status, polydev_status actual,
                  std::initializer_list<std::string> parts) {
  ExpectError(
      status,
      [&] {
        if (actual != POLYDEV_OK) throw Error(actual, Api().last_error());
      },
      parts);
}

Bytes RandomBytes(size_t size, uint64_t seed) {
  std::mt19937_64 random(seed);
  Bytes bytes((size + 7) / 8 * 8);
  for (size_t i = 0; i < bytes.size(); i += 8) {
    const uint64_t word = random();
    std::memcpy(&bytes[i], &word, 8);
  }
  bytes.resize(size);
  return bytes;
}

Buffer Upload(Device device, const Bytes& bytes) {
  Buffer buffer = Buffer::Allocate(device, bytes.size());
  const Stream stream = Stream::Default(device);
  stream.Copy(buffer, bytes.data(), bytes.size());
  stream.Synchronize();
  return buffer;
}

Bytes Download(const Buffer& buffer) {
  Bytes bytes(buffer.size());
  const Stream stream = Stream::Default(buffer.device());
  stream.Copy(bytes.data(), buffer, bytes.size());
  stream.Synchronize();
  return bytes;
}

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

Gate::Gate(const Stream& stream) {
  stream.CallHost([open = open_] {
    EXPECT_TRUE(Eventually([&] { return open->load(); })) << "a gate was never opened";
  });
}

}  // namespace polydev::test
