// How POLYDEV_VALIDATE reports what it finds.
#ifndef POLYDEV_CORE_VALIDATE_REPORT_H_
#define POLYDEV_CORE_VALIDATE_REPORT_H_

#include "core/base/error.h"
#include "core/base/log.h"

namespace polydev::core {

// Throws the finding, and logs it too, since the program under test may ignore the call's status.
template <class... Parts>
[[noreturn]] void FailValidation(polydev_status status, const Parts&... parts) {
  Log(POLYDEV_LOG_ERROR, "validation: ", parts...);
  Fail(status, parts...);
}

}  // namespace polydev::core

#endif  // POLYDEV_CORE_VALIDATE_REPORT_H_
