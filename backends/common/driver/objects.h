// What a backend on a vendor's driver implements. The hooks in this folder turn it into a plugin,
// and add what no such driver has: errors of host functions, copies without a stream, and pageable
// memory in stream order. Each function is as its hook in plugin_api, and throws a Failure.
#ifndef POLYDEV_BACKENDS_COMMON_DRIVER_OBJECTS_H_
#define POLYDEV_BACKENDS_COMMON_DRIVER_OBJECTS_H_

#include <polydev/tables/kernel.h>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include "backends/common/hook.h"

namespace polydev::backend::driver {

[[noreturn]] inline void Lack(const std::string& what) {
  throw Failure(POLYDEV_UNSUPPORTED, "the driver does not offer " + what);
}

class Object {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;
};

class Event : public Object {
 public:
  virtual bool Done() = 0;
  virtual int64_t NanosecondsSince(const Event& start) const = 0;
  virtual void* native() const = 0;
};

class Kernel : public Object {};
class Graph : public Object {};

class Module : public Object {
 public:
  virtual std::unique_ptr<Kernel> Find(const char* name) = 0;
};

class Stream : public Object {
 public:
  // Without flags, either side may be a peer's.
  virtual void Copy(uint64_t to, uint64_t from, uint64_t size, uint32_t flags) = 0;
  virtual void Fill(uint64_t address, uint64_t size, const void* pattern,
                    uint32_t pattern_size) = 0;
  virtual void Launch(Kernel& kernel, const polydev_grid& grid,
                      std::span<const polydev_plugin_arg> args) = 0;
  // The function may be skipped if the device is lost.
  virtual void Call(void (*function)(void*), void* data) = 0;
  virtual std::shared_ptr<Event> Record(bool timed) = 0;
  // False if the driver cannot wait for that device's events.
  virtual bool Wait(const Event& event) = 0;
  virtual bool Idle() = 0;
  // From now on, others may queue work on it.
  virtual void* Expose() = 0;

  // Only for a driver that offers graphs. Without `keep` the work is discarded.
  virtual void BeginCapture(uint32_t /*mode*/) { Lack("graphs"); }
  virtual std::unique_ptr<Graph> EndCapture(bool /*keep*/) { Lack("graphs"); }
  virtual void Replay(Graph& /*graph*/) { Lack("graphs"); }
};

class Device;

class Pages : public Object {
 public:
  virtual uint64_t page_size() const = 0;
  virtual uint64_t Reserve(uint64_t size) = 0;
  virtual void Unreserve(uint64_t address, uint64_t size) = 0;
  virtual void* Create() = 0;
  virtual void Release(void* page) = 0;
  virtual void Map(uint64_t address, void* page) = 0;
  virtual void SetAccess(uint64_t address, uint64_t size, Device& accessor) = 0;
  virtual void Unmap(uint64_t address) = 0;
};

// The functions with a body belong to tables that a driver need not offer.
class Device : public Object {
 public:
  virtual uint64_t Allocate(uint64_t size) = 0;
  virtual void Free(uint64_t address) = 0;

  virtual void* AllocatePinned(uint64_t size) = 0;
  virtual void FreePinned(void* memory) = 0;
  virtual void Pin(void* /*memory*/, uint64_t /*size*/) { Lack("locking the caller's memory"); }
  virtual void Unpin(void* /*memory*/, uint64_t /*size*/) { Lack("locking the caller's memory"); }
  // Whether a copy with this host memory neither blocks its caller nor reads it ahead of its turn.
  virtual bool CopiesInOrder(void* memory) = 0;

  virtual std::unique_ptr<Stream> NewStream(int32_t priority) = 0;
  virtual std::unique_ptr<Stream> WrapStream(void* native, bool owned) = 0;
  virtual std::shared_ptr<Event> WrapEvent(void* native, bool owned) = 0;
  virtual void* native_context() const = 0;
  virtual polydev_status WithDevice(polydev_host_function function, void* data) {
    return function(data);
  }

  // `format` is one of those offered.
  virtual std::unique_ptr<Module> Load(std::string_view format, std::string_view image) = 0;

  virtual void QueryMemory(uint64_t& /*free*/, uint64_t& /*total*/) { Lack("memory information"); }
  virtual bool CanAccess(Device& /*peer*/) { return false; }
  virtual void EnableAccess(Device& /*peer*/) { Lack("peer access"); }
  virtual Pages& pages() { Lack("virtual memory"); }
};

// What differs in a device's tables.
struct Offer {
  uint32_t pattern_sizes;
  std::string kernel_formats;
  bool host_function;
  bool graph;
  uint32_t graph_flags;
  // The module of the kernel in draw_kernel.cl, in one of the formats, and the kinds that it draws.
  std::string_view draw_format;
  std::string_view draw_module;
  uint32_t draw_kinds;
  bool peer;
  bool memory_info;
  bool virtual_memory;
  uint32_t virtual_memory_flags;
  // Of NCCL or its like, or null.
  const char* collective_engine;
  const char* collective_library;
};

class Driver : public Object {
 public:
  virtual uint32_t device_count() const = 0;
  virtual void Describe(uint32_t ordinal, polydev_device_info& info) = 0;
  virtual Offer OfferOf(uint32_t ordinal) = 0;
  virtual std::unique_ptr<Device> Open(uint32_t ordinal) = 0;
};

// Each backend defines it. With no driver or no device it throws unavailable, and says which.
std::unique_ptr<Driver> Start();

// "0000:3b:00.0"
std::string PciAddress(uint32_t domain, uint32_t bus, uint32_t device, uint32_t function);

}  // namespace polydev::backend::driver

#endif  // POLYDEV_BACKENDS_COMMON_DRIVER_OBJECTS_H_
