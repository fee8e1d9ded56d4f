// Finding and loading plugin files, broken ones above all.
#include <dlfcn.h>
#include <elf.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>
#include <thread>

#include "tests/support/product.h"

namespace polydev::test {
namespace {

namespace fs = std::filesystem;

std::vector<polydev_backend_info> Backends(const std::string& name) {
  uint32_t count = 0;
  Check(Api().backend_count(&count));
  std::vector<polydev_backend_info> found;
  for (uint32_t index = 0; index < count; ++index) {
    polydev_backend_info info = {.size = sizeof info};
    Check(Api().backend_describe(index, &info));
    if (info.name == name) found.push_back(info);
  }
  return found;
}

void ExpectWorks(const std::string& place) {
  const Bytes bytes = RandomBytes(1000, 1);
  EXPECT_EQ(Download(Upload(Device(place), bytes)), bytes);
}

void ExpectRejected(const std::string& name, const std::string& path, const std::string& cause) {
  UseSim(1);
  SetEnv("POLYDEV_PLUGIN_PATH", fs::path(path).parent_path() == DataPath("tests/plugins")
                                    ? path
                                    : fs::path(path).parent_path().string());
  for (int ask = 0; ask < 2; ++ask)
    ExpectError(POLYDEV_UNAVAILABLE, [&] { Device(name).name(); }, {path, cause});
  const polydev_backend_info backend = Backends(name).at(0);
  EXPECT_EQ(backend.state, POLYDEV_BACKEND_REJECTED);
  EXPECT_EQ(backend.path, path);
  ExpectMentions(backend.reason, {cause});
  ExpectWorks("cpu");
  ExpectWorks("sim");
}

std::string NewPath() { return TempFolder() + "/libpolydev_acme.so"; }
std::string GoodImage() { return ReadFile(FakePath("acme")); }
void ExpectImageRejected(const std::string& image, const std::string& cause) {
  ExpectRejected("acme", WriteFile(NewPath(), image), cause);
}
void ExpectFakeRejected(const std::string& name, const std::string& cause) {
  ExpectRejected(name, FakePath(name), cause);
}

TEST(Rejected, AnEmptyFile) { ExpectImageRejected("", "is empty"); }
TEST(Rejected, AText) {
  ExpectImageRejected("version 1\noid sha256:4d7a\nsize 12345\n", "not an ELF");
}
TEST(Rejected, AFileCutShort) { ExpectImageRejected(GoodImage().substr(0, 1500), "cut short"); }
TEST(Rejected, AMissingLibrary) { ExpectFakeRejected("nolibrary", "libacme_runtime.so.1"); }
TEST(Rejected, AMissingSymbol) { ExpectFakeRejected("nosymbol", "acme_runtime_start"); }
TEST(Rejected, AMissingEntryPoint) { ExpectFakeRejected("noentry", "polydev_plugin_v1"); }
TEST(Rejected, AMissingHook) { ExpectFakeRejected("nohook", "required hook copy"); }
TEST(Rejected, AnIncompleteTable) {
  ExpectFakeRejected("badtable", "polydev.stream.v1 lacks the required hooks stream_create");
}
TEST(Rejected, ARenamedFile) { ExpectImageRejected(ReadFile(FakePath("older")), "named 'older'"); }

TEST(Rejected, AFileCutShortThatHasNoSectionHeaders) {
  std::string image = GoodImage().substr(0, 1500);
  image.replace(offsetof(Elf64_Ehdr, e_shoff), 8, 8, '\0');
  ExpectImageRejected(image, "cut short");
}

TEST(Rejected, AnotherArchitecture) {
  std::string image = GoodImage();
  image[offsetof(Elf64_Ehdr, e_machine)] = EM_PPC64;
  ExpectImageRejected(image, "another architecture (ppc64)");
}

TEST(Rejected, ANamedPipe) {
  const std::string path = NewPath();
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  ExpectRejected("acme", path, "not a regular file");
}

TEST(Rejected, ADanglingLink) {
  const std::string path = NewPath();
  fs::create_symlink("gone", path);
  ExpectRejected("acme", path, "No such file");
}

TEST(Rejected, AnAbsurdDeviceCount) {
  SetEnv("FAKE_acme_DEVICES", "4000000000");
  ExpectFakeRejected("acme", "4000000000 devices");
}

TEST(Rejected, AFileWhoseNameIsNoType) {
  const std::string folder = TempFolder();
  WriteFile(folder + "/libpolydev_gpu.so", GoodImage());
  SetEnv("POLYDEV_PLUGIN_PATH", folder + ":" + WriteFile(folder + "/acme.so", GoodImage()));
  for (const char* file : {"libpolydev_gpu.so", "acme.so"})
    ExpectMentions(Backends(file).at(0).reason, {"libpolydev_<name>.so"});
}

TEST(Plugins, ABrokenDeviceKeepsItsIndexAndSparesTheOthers) {
  UseFakes({"halfdead"});
  ExpectError(POLYDEV_UNAVAILABLE, [] { Device("halfdead:0"); }, {"device_describe returned 700"});
  ExpectWorks("halfdead:1");
}

TEST(Plugins, ShorterAndLongerTablesWork) {
  UseFakes({"older", "newer"});
  ExpectWorks("older:1");
  ExpectWorks("newer:1");
}

TEST(Plugins, OneThatOffersNoDevicesIsReady) {
  UseFakes({"nodevices"});
  EXPECT_EQ(Backends("nodevices").at(0).state, POLYDEV_BACKEND_READY);
  ExpectError(POLYDEV_UNAVAILABLE, [] { Device("nodevices"); }, {"offers no devices"});
}

TEST(Plugins, AFileReachedTwiceStartsOnce) {
  UseFakes({});
  const std::string link = NewPath();
  fs::create_symlink(FakePath("acme"), link);
  SetEnv("POLYDEV_PLUGIN_PATH",
         FakePath("acme") + "::" + link + ":" + fs::path(link).parent_path().string());
  EXPECT_EQ(Backends("acme").size(), 1);
  EXPECT_EQ(FakeLog(), "acme loaded\nacme init\n");
}

TEST(Plugins, ManyThreadsStartABackendOnce) {
  UseFakes({"acme"});
  Api();
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads)
    thread = std::jthread([] { Stream::Default(Device("acme:1")); });
  threads.clear();
  EXPECT_EQ(FakeLog(), "acme loaded\nacme init\nacme device_open\n");
}

TEST(Plugins, TheFirstOfTwoFilesWithOneNameWins) {
  UseFakes({});
  const std::string first = WriteFile(NewPath(), GoodImage());
  SetEnv("POLYDEV_PLUGIN_PATH", first + ":" + FakePath("acme"));
  EXPECT_EQ(Device("acme").properties().plugin_path, first);
  EXPECT_EQ(Backends("acme").at(1).state, POLYDEV_BACKEND_SHADOWED);
  ExpectMentions(Backends("acme").at(1).reason, {first});
  EXPECT_EQ(FakeLog(), "acme loaded\nacme init\n");
}

TEST(Plugins, TheCpuIsNeverShadowedOrExcluded) {
  SetEnv("POLYDEV_PLUGIN_PATH", WriteFile(TempFolder() + "/libpolydev_cpu.so", GoodImage()));
  SetEnv("POLYDEV_BACKENDS", "-cpu");
  ExpectWorks("cpu");
  EXPECT_EQ(Backends("cpu").at(0).state, POLYDEV_BACKEND_SHADOWED);
  EXPECT_EQ(Backends("cpu").at(1).state, POLYDEV_BACKEND_READY);
}

TEST(Plugins, TheCoresOwnFolderMayBeOnTheSearchPath) {
  SetEnv("POLYDEV_PLUGIN_PATH", TreePath("lib/polydev"));
  ExpectWorks("cpu");
  EXPECT_EQ(Backends("cpu").size(), 1);
}

TEST(Plugins, TwoThatDefineOneSymbolEachCallTheirOwn) {
  UseFakes({"acme", "older"});
  EXPECT_STREQ(Device("acme").properties().info->name, "acme 0");
  EXPECT_STREQ(Device("older").properties().info->name, "older 0");
}

TEST(Plugins, AnExcludedOneIsNeverOpened) {
  for (const char* filter : {"-acme", "older,sim"}) {
    const Outcome child = Fork([&] {
      UseFakes({"acme", "older"});
      SetEnv("POLYDEV_BACKENDS", filter);
      ExpectError(POLYDEV_UNAVAILABLE, [] { Device("acme"); },
                  {"POLYDEV_BACKENDS='" + std::string(filter)});
      ExpectError(POLYDEV_UNAVAILABLE, [] { Device("unknown"); });
      ExpectError(POLYDEV_UNAVAILABLE, [] { Device("gpu"); });
      EXPECT_EQ(Backends("acme").at(0).state, POLYDEV_BACKEND_EXCLUDED);
      EXPECT_EQ(FakeLog(), "older loaded\nolder init\n");
    });
    EXPECT_EQ(child.status, 0) << child.out;
  }
}

TEST(Plugins, TheWorkingDirectoryIsNeverSearched) {
  fs::current_path(fs::path(WriteFile(NewPath(), GoodImage())).parent_path());
  SetEnv("POLYDEV_PLUGIN_PATH", "::");
  EXPECT_TRUE(Backends("acme").empty());
}

TEST(Plugins, RelativePathsSurviveAChangeOfDirectory) {
  UseSim(1);
  fs::current_path(DataPath(""));
  Api("tree/lib/libpolydev.so.1");
  fs::current_path("tests");
  SetEnv("POLYDEV_PLUGIN_PATH", "plugins/libpolydev_acme.so");
  ExpectWorks("cpu");
  fs::current_path("/");
  ExpectWorks("acme");
  ExpectWorks("sim");
}

TEST(Plugins, UsingTheCpuOpensNoOtherBackend) {
  UseSim(2);
  UseFakes({"acme", "firstgpu"});
  ExpectWorks("cpu");
  EXPECT_EQ(Device("cpu").name(), "cpu");
  EXPECT_EQ(FakeLog(), "");
  const std::string mapped = ReadFile("/proc/self/maps");
  ExpectMentions(mapped, {"libpolydev_cpu.so"});
  EXPECT_EQ(mapped.find("libpolydev_sim.so"), std::string::npos);
}

TEST(Plugins, AMalformedFilterCanBeCorrected) {
  SetEnv("POLYDEV_BACKENDS", "sim,-acme");
  ExpectError(POLYDEV_INVALID_ARGUMENT, [] { Device("cpu"); }, {"POLYDEV_BACKENDS='sim,-acme'"});
  SetEnv("POLYDEV_BACKENDS", "");
  ExpectWorks("cpu");
}

TEST(Plugins, UsingOnlyOneDeviceNeverOpensAnother) {
  UseSim(2);
  SetEnv("POLYDEV_GPU", "sim");  // So the default device is the one that must stay closed.
  ExpectWorks("sim:1");
  std::jthread([] {
    const Buffer pinned = Buffer::Pinned({}, kMiB);
    EXPECT_EQ(pinned.device(), Device("sim:1"));
    for (const Device device : {Device(), Device("sim:0"), Device("sim:1")}) {
      EXPECT_GT(device.properties().info->total_memory, 0);
      EXPECT_FALSE(device.capabilities().empty());
      device.Synchronize();
    }
    const DeviceGuard guard(Device("sim:0"));
    Stream().Wait(Event::Create());
  }).join();
  EXPECT_EQ(SimCount(Device("sim:0"), "device_open"), 0);
  EXPECT_EQ(SimCount(Device("sim:1"), "device_open"), 1);
}

TEST(Loader, TheLibraryOutlivesDlclose) {
  void* library = dlopen(TreePath("lib/libpolydev.so.1").c_str(), RTLD_NOW);
  const polydev_api* api =
      reinterpret_cast<decltype(&polydev_get_api)>(dlsym(library, "polydev_get_api"))();
  dlclose(library);
  EXPECT_STREQ(api->status_name(POLYDEV_TIMED_OUT), "timeout");
}

TEST(Loader, ExplainsAMissingOrForeignLibrary) {
  ExpectError(POLYDEV_UNAVAILABLE, [] { Api("/no/such/file.so"); },
              {"/no/such/file.so", "POLYDEV_LIBRARY"});
  ExpectError(POLYDEV_UNAVAILABLE, [] { Api(FakePath("acme").c_str()); }, {"is not Polydev"});
}

}  // namespace
}  // namespace polydev::test
