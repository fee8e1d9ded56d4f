// The library under a limit on the size of files, with a long search path, and with odd bytes.

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <filesystem>

#include "tests/support/json.h"
#include "tests/support/product.h"

namespace polydev::test {
namespace {

void LimitFilesTo(rlim_t bytes) {
  const rlimit limit = {bytes, bytes};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

TEST(Tracing, PastTheFileSizeLimitLogsAnErrorAndLeavesAValidFile) {
  const std::string path = TempFolder() + "/trace.json";
  SetEnv("POLYDEV_TRACE", path);
  // The first count passes the limit in the write at exit, and the second while the program runs.
  for (const int ranges : {100, 10'000}) {
    const Outcome child = Fork([&] {
      LimitFilesTo(4096);
      for (int i = 0; i < ranges; ++i) const Range range("r");
    });
    EXPECT_EQ(child.status, 0) << child.out;
    ExpectMentions(child.err, {"polydev error: the trace", "File too large"});
    EXPECT_EQ(ParseJson(ReadFile(path)).at("/traceEvents/0/name"), "process_name");
  }
}

TEST(Tracing, WithNoRoomAtAllFailsTheCall) {
  SetEnv("POLYDEV_TRACE", TempFolder() + "/trace.json");
  const Outcome child = Fork([] {
    LimitFilesTo(0);
    ExpectStatus(POLYDEV_FAILED, Api().range_begin("r"), {"POLYDEV_TRACE", "File too large"});
  });
  EXPECT_EQ(child.status, 0);
}

TEST(Messages, ShowBytesThatAreNotUtf8AsEscapes) {
  const std::string folder = TempFolder() + "/caf\xe9 caf\xc3\xa9";
  std::filesystem::create_directory(folder);
  WriteFile(folder + "/libpolydev_odd.so", "");
  SetEnv("POLYDEV_PLUGIN_PATH", folder);
  ExpectError(POLYDEV_UNAVAILABLE, [] { Device("odd"); }, {"caf\\xe9 caf\xc3\xa9", "is empty"});
  const std::string report = Polydev({"doctor"}).out;
  ExpectMentions(report, {"caf\\xe9 caf\xc3\xa9/libpolydev_odd.so"});
  EXPECT_EQ(report.find('\xe9'), std::string::npos);
}

TEST(Search, OfManyPluginsListsEachFileOnceAndPrefersTheFirst) {
  constexpr int kFiles = 1000;
  const std::string first = TempFolder();
  const std::string second = TempFolder();
  const std::string link = TempFolder() + "/link";
  std::filesystem::create_directory_symlink(first, link);
  for (int i = 0; i < kFiles; ++i) {
    for (const std::string& folder : {first, second})
      WriteFile(folder + "/libpolydev_many" + std::to_string(i) + ".so", "");
  }
  SetEnv("POLYDEV_PLUGIN_PATH", first + ":" + link + ":" + second + ":" + first);
  int found = 0;
  uint32_t count = 0;
  Check(Api().backend_count(&count));
  for (uint32_t index = 0; index < count; ++index) {
    polydev_backend_info backend = {.size = sizeof backend};
    Check(Api().backend_describe(index, &backend));
    if (!std::string_view(backend.name).starts_with("many")) continue;
    ++found;
    const bool comes_first = std::string_view(backend.path).starts_with(first + "/");
    ASSERT_EQ(backend.state, comes_first ? POLYDEV_BACKEND_REJECTED : POLYDEV_BACKEND_SHADOWED);
  }
  EXPECT_EQ(found, 2 * kFiles);
}

}  // namespace
}  // namespace polydev::test
