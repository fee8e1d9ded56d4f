// A group's first failure, which stays.
#ifndef POLYDEV_CORE_COLLECTIVE_HEALTH_H_
#define POLYDEV_CORE_COLLECTIVE_HEALTH_H_

#include "core/base/error.h"
#include "core/base/lazy.h"

namespace polydev::core {

// A group and both of its engines share one of these. It is thread-safe.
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
  // Ranks match collectives by position. If one was skipped, our next would pair with the peers'
  // current one, so the group fails.
  void FailSkipped() {
    if (failure() == nullptr)
      Fail({POLYDEV_FAILED, "an operation was skipped after an error in its stream"});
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
