// Which of a device's streams stand for one native stream. Such streams capture together.
#ifndef POLYDEV_CORE_STREAM_ALIASES_H_
#define POLYDEV_CORE_STREAM_ALIASES_H_

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "core/base/lock.h"
#include "core/device/device.h"

namespace polydev::core {

class Stream;

class Aliases {
 public:
  static Aliases& Of(Device& device);

  // Guards all members, so hold it for every call. Lock order: this, then Stream, then Queue.
  Lock& lock() { return lock_; }

  void Add(Stream& stream, void* native);
  void Remove(Stream& stream) noexcept;
  // Returns all streams that wrap the same native stream, `stream` included.
  std::vector<Stream*> With(Stream& stream) const;
  // Returns one of those other than `stream`, or null.
  Stream* AnyOtherWith(Stream& stream) const;

 private:
  Lock lock_;
  std::map<Stream*, void*> natives_;
  std::map<void*, std::set<Stream*>> streams_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_ALIASES_H_
