#include "backends/common/driver/nccl.h"

#include <string>

namespace polydev::backend::driver {

const Nccl& Nccl::Load(const char* soname) {
  static const Nccl loaded = [soname] {
    const Library library({soname});
    Nccl nccl;
#define POLYDEV_LOAD(member, name, ...) nccl.member.Require(#name, library.Find(#name));
    POLYDEV_NCCL_FUNCTIONS(POLYDEV_LOAD)
#undef POLYDEV_LOAD
    nccl.version(&nccl.version_code);
    if (nccl.version_code >= kFirstNonBlocking)
      nccl.init.Offer("ncclCommInitRankConfig", library.Find("ncclCommInitRankConfig"));
    return nccl;
  }();
  return loaded;
}

void Nccl::Fail(int result, const char* name) {
  static constexpr std::array kCauses = {
      "an unknown error",        "an error of the device's runtime",
      "a system error",          "an internal error",
      "an invalid argument",     "invalid usage",
      "an error on another rank"};
  const bool known = result > 0 && result < std::ssize(kCauses);
  throw Failure(
      POLYDEV_FAILED,
      std::string(name) + ": " + kCauses.at(known ? result : 0) + "; NCCL_DEBUG=WARN tells more",
      result);
}

}  // namespace polydev::backend::driver
