// Places and selection, with four `sim` devices.
#include <gtest/gtest.h>

#include "tests/support/product.h"

namespace polydev::test {
namespace {

class Places : public testing::Test {
  void SetUp() override { UseSim(4); }
};

std::string Resolve(const std::string& place) { return Device(place).name(); }
std::string Model(const std::string& place) { return Device(place).properties().info->name; }

void ExpectUnavailable(const std::string& place, std::initializer_list<std::string> parts) {
  ExpectError(POLYDEV_UNAVAILABLE, [&] { Resolve(place); }, parts);
}
void ExpectMalformed(const std::string& place, std::initializer_list<std::string> parts) {
  SCOPED_TRACE(place);
  ExpectError(POLYDEV_INVALID_ARGUMENT, [&] { Resolve(place); }, parts);
}

TEST_F(Places, EachDeviceHasOneName) {
  for (const char* place : {"cpu", "CPU", "cpu:0"}) EXPECT_EQ(Resolve(place), "cpu");
  for (const char* place : {"sim", "SIM:0", " sim:0 ", "sim:0\r\n"})
    EXPECT_EQ(Resolve(place), "sim:0");
  EXPECT_EQ(Resolve("sim:01"), "sim:1");
  EXPECT_EQ(Device("sim:01"), Device("Sim", 1));
}

TEST_F(Places, AnIndexNeverWraps) {
  ExpectUnavailable("sim:4", {"index 4", "4 devices"});
  ExpectUnavailable("sim:256", {"index 256", "4 devices"});
  ExpectUnavailable("sim:2147483647", {"index 2147483647", "4 devices"});
  ExpectUnavailable("cpu:1", {"index 1", "1 device"});
}

TEST_F(Places, MalformedTextGetsTheAcceptedForm) {
  for (const char* place : {"sim:", ":0", "sim:-1", "sim:+1", "sim: 1", "sim:1_0", "sim:0:1",
                            "sim:0,1", "0", "", "sim:4294967296"}) {
    ExpectMalformed(place, {"TYPE or TYPE:INDEX"});
  }
  ExpectMalformed(std::string("cpu\0:1", 6), {"NUL"});
}

TEST_F(Places, AnUnknownTypeListsTheKnownAndSuggestsANearOne) {
  UseFakes({"secondgpu"});
  ExpectUnavailable("smi:0", {"cpu, dcu, gpu, hip, secondgpu, sim", "Did you mean sim?"});
  ExpectUnavailable("acme_gpu:1", {"'acme_gpu'", "cpu, dcu, gpu", "POLYDEV_PLUGIN_PATH"});
  ExpectUnavailable("xpu", {"POLYDEV_PLUGIN_PATH"});
}

TEST_F(Places, AnAliasMatchesOnlyWholeAndStartsOnlyItsBackend) {
  UseFakes({"acme", "secondgpu"});
  for (const char* place : {"hi", "hipp", "my_hip", "dcu_x"})
    ExpectUnavailable(place, {"no backend"});
  EXPECT_EQ(FakeLog(), "acme loaded\nsecondgpu loaded\n");
  EXPECT_EQ(Device("HIP:1"), Device("secondgpu:1"));
  EXPECT_EQ(Device("dcu"), Device("secondgpu:0"));
  EXPECT_EQ(FakeLog(), "acme loaded\nsecondgpu loaded\nsecondgpu init\n");
}

TEST_F(Places, GpuIsNeverTheCpuAndEachBackendSaysWhyNot) {
  UseFakes({"firstgpu", "secondgpu", "nosymbol"});
  SetEnv("FAKE_firstgpu_DEVICES", "-1");
  SetEnv("FAKE_secondgpu_DEVICES", "0");
  SetEnv("FAKE_OUTER_MASK", "9");
  ExpectUnavailable(
      "gpu:0", {"firstgpu: the firstgpu driver is not installed (vendor code 34)",
                "secondgpu: its driver found no device, with FAKE_OUTER_MASK='9'", "nosymbol: "});
  EXPECT_EQ(Device::Count("gpu"), 0);
  EXPECT_EQ(Device::Current().name(), "cpu");
}

TEST_F(Places, GpuWithNoGpuBackendSaysSo) {
  ExpectUnavailable("gpu", {"no GPU backend", "POLYDEV_GPU"});
}

TEST_F(Places, GpuIsTheFirstRankedBackendWithADevice) {
  UseFakes({"secondgpu", "firstgpu"});
  EXPECT_EQ(Model("gpu:1"), "firstgpu 1");
  EXPECT_EQ(FakeLog().find("secondgpu init"), std::string::npos);
  EXPECT_EQ(Resolve("firstgpu:1"), "gpu:1");
  EXPECT_EQ(Resolve("hip:1"), "secondgpu:1");
  EXPECT_EQ(Device::Current().name(), "gpu:0");
}

TEST_F(Places, GpuPassesOverABackendWithoutDevices) {
  UseFakes({"firstgpu", "secondgpu"});
  SetEnv("FAKE_firstgpu_DEVICES", "0");
  EXPECT_EQ(Model("gpu:0"), "secondgpu 0");
}

TEST_F(Places, OnlyPrintingARankedDeviceSettlesGpu) {
  UseFakes({"firstgpu", "secondgpu"});
  EXPECT_EQ(Resolve("sim:1"), "sim:1");
  EXPECT_EQ(FakeLog(), "");
  const Device second("secondgpu:0");
  EXPECT_EQ(FakeLog().find("firstgpu"), std::string::npos);
  EXPECT_EQ(second.name(), "secondgpu:0");
  ExpectMentions(FakeLog(), {"firstgpu init"});
}

TEST_F(Places, PolydevGpuChoosesTheBackendOnceForTheProcess) {
  UseFakes({"firstgpu"});
  SetEnv("POLYDEV_GPU", "sim");
  EXPECT_EQ(Resolve("sim:1"), "gpu:1");
  EXPECT_EQ(Resolve("gpu:1"), "gpu:1");
  SetEnv("POLYDEV_GPU", "firstgpu");
  EXPECT_EQ(Device("gpu:1"), Device("sim:1"));
  EXPECT_EQ(Resolve("firstgpu:0"), "firstgpu:0");
}

TEST_F(Places, PolydevGpuTakesTheNameOfABackendThatIsNotTheCpu) {
  UseFakes({"secondgpu"});
  SetEnv("POLYDEV_GPU", "hip");
  ExpectMalformed("gpu", {"POLYDEV_GPU='hip'", "secondgpu"});
  SetEnv("POLYDEV_GPU", "cpu");
  ExpectMalformed("gpu", {"POLYDEV_GPU='cpu'"});
  SetEnv("POLYDEV_GPU", "smi");
  ExpectUnavailable("gpu", {"POLYDEV_GPU='smi'", "Did you mean sim?"});
  EXPECT_EQ(Resolve("sim:2"), "sim:2");
}

TEST_F(Places, ADeviceAskedForByNameIsNeverReplaced) {
  UseSim(0);
  SetEnv("POLYDEV_DEVICE", "sim:1");
  ExpectError(POLYDEV_UNAVAILABLE, Device::Current,
              {"POLYDEV_DEVICE='sim:1'", "POLYDEV_SIM_DEVICES"});
  SetEnv("POLYDEV_DEVICE", "sim:x");
  ExpectError(POLYDEV_INVALID_ARGUMENT, Device::Current, {"POLYDEV_DEVICE='sim:x'", "TYPE:INDEX"});
  SetEnv("POLYDEV_DEVICE", "");
  SetEnv("POLYDEV_GPU", "sim");
  ExpectError(POLYDEV_UNAVAILABLE, Device::Current, {"sim has no devices"});
}

TEST_F(Places, PolydevDeviceIsTheDefault) {
  SetEnv("POLYDEV_DEVICE", "SIM:3");
  EXPECT_EQ(Device::Current().name(), "sim:3");
}

TEST_F(Places, AMaskFiltersAndReorders) {
  SetEnv("SIM_VISIBLE_DEVICES", "3,1");
  EXPECT_EQ(Device::Count("sim"), 2);
  EXPECT_EQ(Model("sim:0"), "Simulated accelerator 3");
  EXPECT_EQ(Model("sim:1"), "Simulated accelerator 1");
  ExpectUnavailable("sim:2", {"2 devices with SIM_VISIBLE_DEVICES='3,1'"});
}

TEST_F(Places, TheSelectionCountsPositionsInTheMask) {
  SetEnv("SIM_VISIBLE_DEVICES", "3,1");
  SetEnv("FLAGS_selected_sims", "1");
  EXPECT_EQ(Resolve("sim"), "sim:1");
  EXPECT_EQ(Resolve("sim:0"), "sim:0");
  SetEnv("FLAGS_selected_sims", "3");
  ExpectUnavailable("sim", {"FLAGS_selected_sims='3'", "SIM_VISIBLE_DEVICES='3,1'", "use 0"});
  SetEnv("FLAGS_selected_sims", "abc");
  ExpectMalformed("sim", {"FLAGS_selected_sims='abc'", "expected"});
  SetEnv("FLAGS_selected_sims", "");
  EXPECT_EQ(Resolve("sim"), "sim:0");
}

TEST_F(Places, SelectedGpusComesFirstOnlyForTheBackendThatGpuMeans) {
  UseFakes({"acme"});
  SetEnv("POLYDEV_GPU", "sim");
  SetEnv("FLAGS_selected_sims", "3");
  EXPECT_EQ(Resolve("gpu"), "gpu:3");
  SetEnv("FLAGS_selected_gpus", "1,2");
  EXPECT_EQ(Resolve("sim"), "gpu:1");
  EXPECT_EQ(Resolve("acme"), "acme:0");
}

TEST_F(Places, MinusOneHidesAllWithTheMaskAsTheReason) {
  SetEnv("SIM_VISIBLE_DEVICES", "-1");
  EXPECT_EQ(Device::Count("sim"), 0);
  ExpectUnavailable("sim", {"SIM_VISIBLE_DEVICES='-1'"});
}

TEST_F(Places, AnEmptyMaskHidesAllButNeverTheCpu) {
  SetEnv("SIM_VISIBLE_DEVICES", "");
  SetEnv("CPU_VISIBLE_DEVICES", "");
  ExpectUnavailable("sim", {"SIM_VISIBLE_DEVICES=''"});
  EXPECT_EQ(Resolve("cpu"), "cpu");
}

TEST_F(Places, AMaskEndsAtItsFirstInvalidEntry) {
  SetEnv("SIM_VISIBLE_DEVICES", "2,-1,0");
  EXPECT_EQ(Device::Count("sim"), 1);
  EXPECT_EQ(Model("sim"), "Simulated accelerator 2");
}

TEST_F(Places, AMalformedMaskIsAnErrorEvenForACount) {
  SetEnv("SIM_VISIBLE_DEVICES", "all");
  ExpectError(POLYDEV_INVALID_ARGUMENT, [] { Device::Count("sim"); },
              {"SIM_VISIBLE_DEVICES='all'"});
}

TEST_F(Places, TheLocalRankPicksTheDeviceUnlessOneIsSelected) {
  SetEnv("RANK", "14");
  SetEnv("WORLD_SIZE", "16");
  ExpectMalformed("sim", {"LOCAL_RANK is not set"});
  SetEnv("LOCAL_RANK", "6");
  EXPECT_EQ(Resolve("sim"), "sim:2");
  EXPECT_EQ(Resolve("cpu"), "cpu");
  SetEnv("FLAGS_selected_sims", "1");
  EXPECT_EQ(Resolve("sim"), "sim:1");
}

TEST_F(Places, EveryLocalRankGetsTheOneVisibleDevice) {
  SetEnv("POLYDEV_LOCAL_RANK", "6");
  SetEnv("SIM_VISIBLE_DEVICES", "2");
  EXPECT_EQ(Resolve("sim"), "sim:0");
}

TEST_F(Places, AMaskSetAfterLoadingIsHonoured) {
  polydev_place place;
  Check(Api().place_parse("SIM:1", &place));
  EXPECT_STREQ(place.type, "sim");
  EXPECT_EQ(place.index, 1);
  EXPECT_EQ(Resolve("cpu"), "cpu");
  SetEnv("SIM_VISIBLE_DEVICES", "2");
  EXPECT_EQ(Model("sim:0"), "Simulated accelerator 2");
}

TEST_F(Places, ADriverThatReadsMasksIsNotFilteredAgain) {
  UseFakes({"firstgpu"});
  SetEnv("FIRSTGPU_VISIBLE_DEVICES", "GPU-8932f937");
  SetEnv("FAKE_AFFINITY_MASK", "0.1");
  SetEnv("FAKE_OUTER_MASK", "5,7");
  EXPECT_EQ(Device::Count("gpu"), 2);
  ExpectMentions(Polydev({"doctor"}).out,
                 {"GPU-8932f937", "FAKE_AFFINITY_MASK='0.1' and FAKE_OUTER_MASK='5,7'"});
  SetEnv("FLAGS_selected_gpus", "7");
  ExpectUnavailable("gpu", {"use 1"});
}

TEST_F(Places, AnIndexOfMinusTwoOrTheCountIsAnError) {
  ExpectError(POLYDEV_INVALID_ARGUMENT, [] { Device("sim", -2); }, {"-2"});
  ExpectError(POLYDEV_UNAVAILABLE, [] { Device("sim", 4); }, {"index 4"});
  uint32_t count = 0;
  Check(Api().backend_count(&count));
  for (const uint32_t index : {count, static_cast<uint32_t>(-2)}) {
    polydev_backend_info info = {.size = sizeof info};
    ExpectStatus(POLYDEV_INVALID_ARGUMENT, Api().backend_describe(index, &info), {"index"});
  }
}

}  // namespace
}  // namespace polydev::test
