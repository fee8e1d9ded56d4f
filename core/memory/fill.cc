#include "core/memory/fill.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "core/device/current.h"
#include "core/stream/current.h"

namespace polydev::core {
namespace {

constexpr uint32_t kLargestPattern = 16;
constexpr uint64_t kSeedBytes = uint64_t{64} << 10;

// The caller's pattern, repeated to the largest size.
struct Pattern {
  explicit Pattern(std::span<const std::byte> given) {
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = given[i % given.size()];
    while (period > 1 && std::memcmp(bytes.data(), &bytes[period / 2], period / 2) == 0)
      period /= 2;
  }

  void Write(std::byte* memory, uint64_t size) const {
    const uint64_t whole = size / bytes.size() * bytes.size();
    for (uint64_t i = 0; i < whole; i += bytes.size())
      std::memcpy(memory + i, bytes.data(), bytes.size());
    std::memcpy(memory + whole, bytes.data(), size - whole);
  }

  std::array<std::byte, kLargestPattern> bytes;
  uint32_t period = kLargestPattern;  // The shortest size that repeats to the same bytes.
};

// A fill by the plugin's own hook.
class NativeFill final : public PlainOperation<NativeFill> {
 public:
  NativeFill(const MemoryRange& range, const Pattern& pattern, uint32_t pattern_size)
      : address_(range.address),
        bytes_(range.size),
        pattern_(pattern.bytes),
        pattern_size_(pattern_size) {}

  const char* name() const override { return "fill"; }

  void Run(Executor& executor) override {
    Device& device = executor.device();
    device.Check(device.tables().fill.fill(device.handle(), executor.handle(), address_, bytes_,
                                           pattern_.data(), pattern_size_, 0),
                 "fill");
  }

 private:
  uint64_t address_;
  uint64_t bytes_;
  std::array<std::byte, kLargestPattern> pattern_;
  uint32_t pattern_size_;
};

// A fill of host memory on a stream whose device cannot reach that memory.
class HostFill final : public PlainOperation<HostFill> {
 public:
  HostFill(const MemoryRange& range, const Pattern& pattern) : range_(range), pattern_(pattern) {}

  const char* name() const override { return "fill"; }
  RunsOn runs_on(Executor& /*executor*/) const override { return RunsOn::kWorker; }

  void Run(Executor& executor) override {
    if (executor.WaitOnHost())
      pattern_.Write(static_cast<std::byte*>(HostAddress(range_.address)), range_.size);
  }

 private:
  MemoryRange range_;
  Pattern pattern_;
};

// Uploads a seed, then doubles it on the device.
class StagedFill final : public PlainOperation<StagedFill> {
 public:
  StagedFill(const MemoryRange& range, const MemoryRange& seed) : range_(range), seed_(seed) {}

  const char* name() const override { return "fill"; }

  void Run(Executor& executor) override {
    Device& device = executor.device();
    const auto copy = [&](uint64_t offset, uint64_t source, uint64_t bytes, uint32_t flags) {
      device.Check(device.hooks().copy(device.handle(), executor.handle(), range_.address + offset,
                                       source, bytes, flags),
                   "copy");
    };
    copy(0, seed_.address, seed_.size, POLYDEV_COPY_FROM_HOST);
    executor.AfterCommit([&] {
      for (uint64_t filled = seed_.size; filled < range_.size; filled *= 2)
        copy(filled, range_.address, std::min(filled, range_.size - filled), 0);
    });
  }

 private:
  MemoryRange range_;
  MemoryRange seed_;
};

// A pattern size with which the device's own fill gives the same bytes, or 0.
uint32_t NativePatternSize(const Device& device, const MemoryRange& range, const Pattern& pattern) {
  if (range.device == nullptr && !device.is_host()) return 0;
  for (uint32_t size = pattern.period; size <= kLargestPattern; size *= 2) {
    if ((device.tables().fill.pattern_sizes & size) != 0 &&
        (range.address | range.size) % size == 0)
      return size;
  }
  return 0;
}

void SubmitFill(Stream& stream, const MemoryRange& range, const Pattern& pattern) {
  const Access write = {range, POLYDEV_ARG_WRITE};
  if (const uint32_t size = NativePatternSize(stream.device(), range, pattern); size != 0) {
    stream.Submit(NativeFill(range, pattern, size), std::array{write});
  } else if (range.device == nullptr) {
    stream.Submit(HostFill(range, pattern), std::array{write});
  } else {
    const auto seed = MakeRef<Scratch>(std::min(range.size, kSeedBytes));
    pattern.Write(seed->data(), seed->range().size);
    stream.Submit(StagedFill(range, seed->range()),
                  std::array{write, Access{seed->range(), POLYDEV_ARG_READ}});
  }
}

}  // namespace

void Fill(Stream* stream, Pointer destination, uint64_t bytes, std::span<const std::byte> pattern) {
  if (!std::has_single_bit(pattern.size()) || pattern.size() > kLargestPattern) {
    Fail(POLYDEV_INVALID_ARGUMENT, "the pattern has ", Count(pattern.size(), "byte"),
         "; expected 1, 2, 4, 8 or 16");
  }
  const MemoryRange range = Locate(destination, bytes, "the destination");
  if (bytes == 0) return;
  if ((range.address | bytes) % pattern.size() != 0) {
    Fail(POLYDEV_INVALID_ARGUMENT, "the address ", FormatHex(range.address), " and the size ",
         bytes, " must be multiples of the pattern's ", pattern.size(), " bytes");
  }
  if (stream == nullptr) {
    stream = &CurrentStream(destination.buffer != nullptr ? destination.buffer->device()
                                                          : CurrentDevice());
  }
  if (range.device != nullptr && range.device != &stream->device()) {
    range.device->Fail(POLYDEV_INVALID_ARGUMENT, "its memory cannot be filled on a stream of ",
                       stream->device().Label());
  }
  SubmitFill(*stream, range, Pattern(pattern));
}

}  // namespace polydev::core
