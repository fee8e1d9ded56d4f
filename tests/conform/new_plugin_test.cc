// A vendor's first afternoon, outside the checkout.
#include <algorithm>
#include <filesystem>

#include "tests/conform/report.h"

namespace polydev::test {
namespace {

namespace fs = std::filesystem;

TEST(NewPlugin, BuildsAgainstTheInstalledHeadersConformsAndRunsTheMainJob) {
  fs::current_path(TempFolder());
  const std::string prefix = fs::current_path() / "a $tree #1";
  fs::copy(TreePath(), prefix, fs::copy_options::recursive);
  ASSERT_EQ(Execute({prefix + "/bin/polydev", "new-plugin", "My_Chip2", "new/folder"}).status, 0);
  EXPECT_LT(std::ranges::count(ReadFile("new/folder/plugin.c"), '\n'), 150);
  ExpectMentions(ReadFile("new/folder/README.md"), {"my_chip2:0"});
  const Outcome make =
      Execute({"make", "-C", "new/folder", "CFLAGS=-Wall -Wextra -pedantic -Werror"});
  ASSERT_EQ(make.status, 0) << make.err;

  const std::string plugin = fs::absolute("new/folder/libpolydev_my_chip2.so");
  Report({plugin}).ExpectConforms({"copy.sizes", "alloc.exhaustion", "device.separate",
                                   "thread.concurrent", "leak.memory", "core.pipeline"});
  SetEnv("POLYDEV_PLUGIN_PATH", "new/folder");
  const Outcome demo = Execute({DataPath("examples/demo"), "my_chip2:1"});
  EXPECT_EQ(demo.status, 0);
  ExpectMentions(demo.out, {plugin, "268435456 bytes, all correct"});

  fs::rename(prefix, "moved");
  ExpectMentions(Execute({"make", "-C", "new/folder", "clean", "POLYDEV_PREFIX=../../moved"}).out,
                 {"rm"});
  ExpectMentions(Execute({"make", "-C", "new/folder", "check", "POLYDEV_PREFIX=../../moved"}).out,
                 {" 0 failed"});
}

TEST(NewPlugin, StillConformsWithLargePagesOnASmallDevice) {
  const std::string folder = TempFolder();
  ASSERT_EQ(Polydev({"new-plugin", "acme", folder}).status, 0);
  ASSERT_EQ(Execute({"sed", "-i", "s/kAlignment = 256/kAlignment = 2 << 20/; s/1 << 30/1 << 27/",
                     folder + "/plugin.c"})
                .status,
            0);
  ExpectMentions(ReadFile(folder + "/plugin.c"), {"2 << 20", "1 << 27"});
  ASSERT_EQ(Execute({"make", "-C", folder}).status, 0);
  Report({folder + "/libpolydev_acme.so", "--filter", "alloc"})
      .ExpectConforms({"alloc.aligned", "alloc.disjoint", "alloc.exhaustion"});
}

TEST(NewPlugin, NeverOverwritesAndThenLeavesNothingBehind) {
  for (const bool link : {false, true}) {
    const std::string folder = TempFolder();
    if (link) {
      fs::create_symlink("elsewhere", folder + "/README.md");
    } else {
      WriteFile(folder + "/README.md", "mine");
    }
    const Outcome outcome = Polydev({"new-plugin", "acme", folder});
    EXPECT_EQ(outcome.status, 1);
    ExpectMentions(outcome.err, {"README.md exists"});
    EXPECT_EQ(ReadFile(folder + "/README.md"), link ? "" : "mine");
    EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
  }
  EXPECT_EQ(Polydev({"new-plugin", "acme", WriteFile(TempFolder() + "/file", "")}).status, 1);
}

TEST(NewPlugin, RefusesANameThatIsNoPlaceType) {
  const std::string folder = TempFolder() + "/new";
  for (const char* name : {"", "9lives", "my-chip", "acme:0", " acme", "../x", "caf\xc3\xa9", "gpu",
                           "CPU", "a234567890123456789012345678901x"}) {
    EXPECT_EQ(Polydev({"new-plugin", name, folder}).status, 2) << name;
  }
  EXPECT_FALSE(fs::exists(folder));
  EXPECT_EQ(ParseJson(Polydev({"new-plugin", "--json", "Acme", folder}).out).at("/name"), "acme");
}

}  // namespace
}  // namespace polydev::test
