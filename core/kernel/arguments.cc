#include "core/kernel/arguments.h"

namespace polydev::core {

Arguments::Arguments(std::span<const polydev_arg> args) {
  if (args.size() > POLYDEV_MAX_ARGS) {
    Fail(POLYDEV_INVALID_ARGUMENT, "there are ", args.size(), " arguments; the most is ",
         int{POLYDEV_MAX_ARGS});
  }
  try {
    for (const polydev_arg& arg : args) Add(arg);
  } catch (const Error& error) {
    Fail(error.status(), "argument ", count_, ": ", error.what());
  }
}

void Arguments::Add(const polydev_arg& arg) {
  if (arg.kind > POLYDEV_ARG_READ_WRITE || arg.reserved != 0) {
    Fail(POLYDEV_INVALID_ARGUMENT, "its kind is ", arg.kind, " and `reserved` is ", arg.reserved,
         "; expected a POLYDEV_ARG_* and 0");
  }
  const MemoryRange range = Locate(ToPointer(arg.at), arg.bytes, "it");
  if (arg.kind != POLYDEV_ARG_VALUE) {
    if (range.size != 0) accesses_[access_count_++] = {range, arg.kind};
    args_[count_++] = {.kind = arg.kind, .size = range.size, .address = range.address};
    return;
  }
  if (arg.at.buffer != nullptr || arg.bytes == 0) {
    Fail(POLYDEV_INVALID_ARGUMENT, "a value is 1 or more bytes at polydev_at_host(&value)");
  }
  if (arg.bytes > POLYDEV_MAX_VALUE_BYTES - value_bytes_) {
    Fail(POLYDEV_INVALID_ARGUMENT, "the values take more than ", int{POLYDEV_MAX_VALUE_BYTES},
         " bytes; pass them in a buffer");
  }
  value_bytes_ += arg.bytes;
  args_[count_++] = {.kind = arg.kind, .size = range.size, .value = HostAddress(range.address)};
}

}  // namespace polydev::core
