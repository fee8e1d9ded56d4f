// Which of a device's streams stand for one native stream. They capture together.
#ifndef POLYDEV_CORE_STREAM_ALIASES_H_
#define POLYDEV_CORE_STREAM_ALIASES_H_

#include <map>
#include <vector>
#include "core/base/lock.h"
#include "core/device/device.h"

namespace polydev::core {

class Stream;

class Aliases {
 public:
  static Aliases& Of(Device& device);

  // The rest need it. It comes before any stream's or queue's.
  Lock& lock() { return lock_; }

  void Add(Stream& stream, void* native);
  void Remove(Stream& stream) noexcept;
  // It is among them.
  std::vector<Stream*> With(Stream& stream) const;

 private:
  Lock lock_;
  std::map<Stream*, void*> natives_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_ALIASES_H_
