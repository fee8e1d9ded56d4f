// The conformance cases, on our own backends.
#include "tests/conform/report.h"

namespace polydev::test {
namespace {

TEST(Conformance, OfCpu) {
  const Report report({"cpu", "--filter=-huge"});
  report.ExpectConforms({"copy.sizes", "device.fork", "alloc.host_accessible", "fill.patterns",
                         "kernel.launch", "virtual_memory.remap", "leak.memory", "core.pipeline"});
  EXPECT_EQ(report.Of("stream.order", "missing"), "the table stream");
  ExpectMentions(report.Of("alloc.exhaustion", "missing"), {"small memory limit"});
}

TEST(Conformance, OfSimWithDelays) {
  UseSim(3);
  SetEnv("POLYDEV_SIM_MEMORY", "128MiB");
  SetEnv("POLYDEV_SIM_DELAY", "20us");
  const Report report({"sim", "--filter=-huge", "--seed", "7", "--index", "2"});
  report.ExpectConforms({});
  EXPECT_EQ(
      report.With("skipped"),
      "device.fork alloc.host_accessible device_kernel.order device_kernel.grid "
      "device_kernel.unknown_name collective.operations collective.reductions collective.abort ");
}

TEST(Conformance, OfSimWithNothingButStreams) {
  UseSim(1, "timing,host_function,fill,peer,pinned,memory_info,virtual_memory,kernel,interop");
  SetEnv("POLYDEV_SIM_MEMORY", "32MiB");
  const Report report({"sim", "--filter=-huge"});
  report.ExpectConforms({"stream.order", "stream.wait", "event.query", "alloc.exhaustion"});
  EXPECT_EQ(report.Of("event.timeout", "missing"), "the table host_function");
  EXPECT_EQ(report.Of("device.separate", "missing"), "a second device");
}

// A sanitizer's shadow of these sizes would not fit in memory.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(Conformance, BeyondFourGiB) {
  UseSim(1);
  for (const char* backend : {"cpu", "sim"}) {
    Report({backend, "--filter", "huge"})
        .ExpectConforms(
            {"huge.offsets", "huge.upload", "huge.download", "huge.within", "huge.fill"});
  }
}
#endif

}  // namespace
}  // namespace polydev::test
