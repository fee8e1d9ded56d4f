// A group's first failure, which stays.
#ifndef POLYDEV_CORE_COLLECTIVE_HEALTH_H_
#define POLYDEV_CORE_COLLECTIVE_HEALTH_H_

#include "core/base/error.h"
#include "core/base/lazy.h"

namespace polydev::core {

class Health {
 public:
  Health() = default;
  Health(const Health&) = delete;
  Health& operator=(const Health&) = delete;
  ~Health() { delete failure(); }

  const Error* failure() const { return failure_.Peek(); }
  void Fail(const Error& error) {
    failure_.Get([&] { return error; });
  }
  void Require() const {
    if (const Error* error = failure()) [[unlikely]]
      core::Fail(error->status(), "the group has failed: ", error->what());
  }

 private:
  Lazy<Error> failure_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_HEALTH_H_
