// The slow, small exchanges by which a group's ranks set up its engines.
#ifndef POLYDEV_CORE_COLLECTIVE_BOOTSTRAP_H_
#define POLYDEV_CORE_COLLECTIVE_BOOTSTRAP_H_

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>
#include "core/base/error.h"
#include "core/collective/collective.h"

namespace polydev::core {

class Bootstrap {
 public:
  virtual ~Bootstrap() = default;

  const Membership& members() const { return members_; }
  // This host's name or address, at which the others can reach it.
  virtual std::string address() const;

  // Every rank gives the same number of bytes. `all` has room for those of each.
  virtual void AllGather(std::span<const std::byte> mine, std::byte* all) = 0;

  template <class Value>
  std::vector<Value> Gather(const Value& mine) {
    static_assert(std::is_trivially_copyable_v<Value>);
    std::vector<Value> all(members_.size());
    AllGather(std::as_bytes(std::span(&mine, 1)), reinterpret_cast<std::byte*>(all.data()));
    const auto bytes = [](const Value& value) { return std::as_bytes(std::span(&value, 1)); };
    if (!std::ranges::equal(bytes(all[members_.rank]), bytes(mine)))
      Fail(POLYDEV_FAILED, "what this rank sent to make the group has come back changed");
    return all;
  }

  // Runs `step`, and throws on every rank if it has thrown on any.
  void Together(const std::function<void()>& step);

  // Calls a plugin's hook with this as a polydev_bootstrap. Throws only if an exchange has failed.
  polydev_status ForPlugin(const std::function<polydev_status(const polydev_bootstrap&)>& hook);

 protected:
  explicit Bootstrap(Membership members) : members_(std::move(members)) {}

 private:
  const Membership members_;
};

Membership WholeWorld(uint32_t rank, uint32_t size, uint64_t timeout_ns);
// With a null store there is one rank.
std::unique_ptr<Bootstrap> BootstrapByStore(Membership members, const polydev_store* store);

uint64_t RandomNumber();
// FNV-1a. It tells jobs apart, and is no secret.
uint64_t Hash(std::string_view text);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_BOOTSTRAP_H_
