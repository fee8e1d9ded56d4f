#include "backends/common/hook.h"

#include <cerrno>
#include <new>
#include <system_error>

namespace polydev::backend {
namespace {

const polydev_host* the_host = nullptr;

}  // namespace

Failure Failure::FromErrno(polydev_status status, const std::string& text) {
  const int number = errno;
  return {status, text + ": " + std::generic_category().message(number), number};
}

polydev_status Failure::Report() const { return Host().fail(status_, vendor_code_, "%s", what()); }

void SetHost(const polydev_host* host) { the_host = host; }
const polydev_host& Host() { return *the_host; }

Failure CurrentFailure() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const std::bad_alloc&) {
    return {POLYDEV_OUT_OF_MEMORY, "the host is out of memory"};
  } catch (const std::exception& exception) {
    return {POLYDEV_FAILED, exception.what()};
  }
}

}  // namespace polydev::backend
