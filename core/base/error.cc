#include "core/base/error.h"

#include <cxxabi.h>

#include <new>
#include <system_error>

namespace polydev::core {
namespace {

// Made when the library loads: once memory has run out, the message could not be allocated.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const Error& kOutOfHostMemory = *new Error(POLYDEV_OUT_OF_MEMORY, "the host is out of memory");

}  // namespace

Error::Error(polydev_status status, std::string_view message)
    : status_(status), shared_(std::make_shared<Shared>(Printable(message))) {}

Error CurrentError() {
  try {
    try {
      throw;
    } catch (const abi::__forced_unwind&) {
      throw;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const Error& error) {
      return error;
    } catch (const std::exception& exception) {
      return {POLYDEV_FAILED, Concat("unexpected exception: ", exception.what())};
    } catch (...) {
      return {POLYDEV_FAILED, "unexpected exception from a plugin or a callback"};
    }
  } catch (const std::bad_alloc&) {
    return kOutOfHostMemory;
  }
}

const char* StatusName(polydev_status status) {
  switch (status) {
    case POLYDEV_OK: return "ok";
    case POLYDEV_NOT_READY: return "not ready";
    case POLYDEV_INVALID_ARGUMENT: return "invalid argument";
    case POLYDEV_INVALID_STATE: return "invalid state";
    case POLYDEV_OUT_OF_MEMORY: return "out of memory";
    case POLYDEV_UNSUPPORTED: return "unsupported";
    case POLYDEV_UNAVAILABLE: return "unavailable";
    case POLYDEV_TIMED_OUT: return "timeout";
    case POLYDEV_DEVICE_LOST: return "device lost";
    case POLYDEV_USED_AFTER_FORK: return "used after fork";
    case POLYDEV_INTERRUPTED: return "interrupted";
    case POLYDEV_SHUTTING_DOWN: return "shutting down";
    case POLYDEV_FAILED: return "failed";
    default: return "unknown status";
  }
}

std::string SystemMessage(int number) { return std::generic_category().message(number); }

}  // namespace polydev::core
