// The main job.
#include <gtest/gtest.h>

#include "tests/support/product.h"

namespace polydev::test {
namespace {

Outcome Demo(std::vector<std::string> args) {
  args.insert(args.begin(), DataPath("examples/demo"));
  return Execute(args);
}

std::string FileOf(size_t size) {
  const Bytes bytes = RandomBytes(size, size);
  return WriteFile(TempFolder() + "/in put.bin", std::string(bytes.begin(), bytes.end()));
}

void ExpectSuccess(const Outcome& outcome, std::initializer_list<std::string> parts) {
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
  ExpectMentions(outcome.out, parts);
}

TEST(Demo, TakesItsPlaceFromTheArgumentOrTheEnvironment) {
  UseSim(2);
  const std::string file = FileOf(100);
  ExpectSuccess(Demo({"", file}), {"device      cpu", "libpolydev_cpu.so", "scramble",
                                   "100 bytes, all correct", "GiB/s"});
  SetEnv("POLYDEV_DEVICE", "sim:1");
  ExpectSuccess(Demo({"", file}), {"device      sim:1", "libpolydev_sim.so"});
  ExpectSuccess(Demo({"sim:0", file}), {"device      sim:0"});
}

TEST(Demo, IsRightUnderRandomDelaysOnADeviceSmallerThanTheFile) {
  SetEnv("POLYDEV_SIM_MEMORY", "100KiB");
  SetEnv("POLYDEV_SIM_DELAY", "1ms");
  for (const char* hidden : {"", "stream"}) {
    UseSim(1, hidden);
    ExpectSuccess(Demo({"sim", FileOf(kMiB + 1)}), {"1048577 bytes, all correct"});
  }
}

TEST(Demo, ChecksTheRoundTripWhereNoKernelFormatFits) {
  UseFakes({"acme"});
  ExpectSuccess(Demo({"acme", FileOf(1000)}),
                {"none of the demo's kernel formats", "1000 bytes, all correct", FakePath("acme")});
}

TEST(Demo, TakesAnEmptyFileAndAPipe) {
  ExpectSuccess(Demo({"cpu", FileOf(0)}), {"0 bytes, all correct"});
  ExpectSuccess(Execute({"sh", "-c", "cat \"$1\" | \"$0\" cpu -", DataPath("examples/demo"),
                         FileOf(3 * kMiB)}),
                {"3145728 bytes, all correct"});
}

TEST(Demo, NoticesOneWrongByte) {
  UseFakes({"lossy"});
  const Outcome outcome = Demo({"lossy", FileOf(1000)});
  EXPECT_EQ(outcome.status, 1);
  ExpectMentions(outcome.err, {"byte 999"});
}

TEST(Demo, ExplainsBadInputAndFaults) {
  UseSim(1);
  SetEnv("POLYDEV_SIM_FAULTS", "launch:lost");
  SetEnv("LSAN_OPTIONS", "detect_leaks=0");  // It exits at the first error.
  const auto fails = [](const std::vector<std::string>& args, int status, const std::string& part) {
    const Outcome outcome = Demo(args);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    ExpectMentions(outcome.err, {part});
  };
  fails({"sim:x"}, 2, "TYPE:INDEX");
  fails({"sim:1"}, 1, "1 device");
  fails({"cpu", "/no/such/file"}, 1, "/no/such/file: No such file");
  fails({"cpu", "/"}, 1, "Is a directory");
  fails({"a", "b", "c"}, 2, "usage");
  fails({"sim", FileOf(10)}, 1, "sim:0 is lost");
}

}  // namespace
}  // namespace polydev::test
