#include "core/base/elf_check.h"

#include <gtest/gtest.h>

#include <random>

#include "tests/support/system.h"

namespace polydev::core {
namespace {

std::string SharedObject() {
  return test::ReadFile(test::DataPath("tests/plugins/libkernels_1.so"));
}

std::string Fault(std::string_view image) {
  return FindElfFault(std::as_bytes(std::span(image))).value_or("");
}

TEST(ElfCheck, PassesAWholeFileAndRefusesEveryShorterOne) {
  const std::string image = SharedObject();
  ASSERT_GT(image.size(), 1000);
  EXPECT_EQ(Fault(image), "");
  for (size_t size = 1; size < image.size(); ++size) {
    ASSERT_TRUE(Fault(std::string_view(image).substr(0, size)).starts_with("is cut short")) << size;
  }
}

TEST(ElfCheck, RefusesAFileWhoseTailWasNeverWritten) {
  const std::string image = SharedObject();
  for (size_t written = 0; written + 128 < image.size(); written += 61) {
    ASSERT_NE(Fault(image.substr(0, written) + std::string(image.size() - written, '\0')), "")
        << written;
  }
}

// The address sanitizer judges the reads.
TEST(ElfCheck, StaysInsideAnImageWithRandomHeaders) {
  const std::string image = SharedObject();
  std::mt19937 random(6);
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string damaged = image;
    for (int i = 0; i < 4; ++i) damaged[random() % 512] = static_cast<char>(random());
    refused += Fault(damaged).empty() ? 0 : 1;
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace polydev::core
