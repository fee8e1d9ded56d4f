#include "tests/drivers/queue.h"

#include <atomic>
#include <cstring>
#include <utility>
#include "tests/drivers/rules.h"

namespace polydev::simulated {
namespace {

constinit std::atomic<uint64_t> lost_devices = 0;

}  // namespace

extern "C" __attribute__((visibility("default"))) void simulated_lose(int device) {
  lost_devices |= uint64_t{1} << device;
}

bool IsLost(int device) { return (lost_devices >> device & 1) != 0; }

void Signal::Set(bool passed) {
  const std::lock_guard guard(mutex_);
  passed_ = passed;
  time_ = std::chrono::steady_clock::now();
  changed_.notify_all();
}

bool Signal::passed() {
  const std::lock_guard guard(mutex_);
  return passed_;
}

void Signal::Await() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return passed_; });
}

std::chrono::steady_clock::time_point Signal::time() {
  const std::lock_guard guard(mutex_);
  return time_;
}

Queue::~Queue() {
  {
    const std::lock_guard guard(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Queue::Push(std::function<void()> step) {
  const std::lock_guard guard(mutex_);
  diverted_ ? diverted_(std::move(step)) : steps_.push_back(std::move(step));
  changed_.notify_all();
}

void Queue::Divert(std::function<void(std::function<void()>)> to) {
  const std::lock_guard guard(mutex_);
  diverted_ = std::move(to);
}

void Queue::Work(std::function<void()> work) {
  Push([device = device_, work = std::move(work)] {
    if (!IsLost(device)) work();
  });
}

bool Queue::Idle() {
  const std::lock_guard guard(mutex_);
  return steps_.empty();
}

void Queue::Drain() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return steps_.empty(); });
}

void Queue::Run() {
  std::unique_lock lock(mutex_);
  for (;;) {
    if (steps_.empty()) {
      changed_.notify_all();
      changed_.wait(lock, [this] { return stopping_ || !steps_.empty(); });
      if (steps_.empty()) return;
      changed_.wait_for(lock, std::chrono::microseconds(20), [] { return false; });
    }
    std::function<void()> step = std::move(steps_.front());
    lock.unlock();
    step();
    step = nullptr;
    lock.lock();
    steps_.pop_front();
  }
}

void Queue::Copy(Lease to, Lease from, uint64_t size) {
  if (const std::lock_guard guard(mutex_); diverted_)
    Require(!to.pageable && !from.pageable, "a capture copies pageable memory");
  const bool blocks = to.pageable;
  std::vector<std::byte> taken(from.data, from.data + (from.pageable ? size : 0));
  Work([to = std::move(to), from = std::move(from), taken = std::move(taken), size] {
    std::memcpy(to.data, from.pageable ? taken.data() : from.data, size);
  });
  if (!blocks) return;
  const auto end = std::make_shared<Signal>();
  Push([end] { end->Set(true); });
  end->Await();
}

void Queue::Fill(uint64_t address, uint64_t size, const void* pattern, uint64_t pattern_size) {
  Require(address % pattern_size == 0 && size % pattern_size == 0,
          "a fill is not aligned to its pattern");
  const auto* bytes = static_cast<const std::byte*>(pattern);
  Work([memory = Memory::Get().OnDevice(device_, address, size),
        kept = std::vector(bytes, bytes + pattern_size), size] {
    std::memcpy(memory.data, kept.data(), kept.size());
    for (uint64_t done = kept.size(); done < size; done *= 2)
      std::memcpy(memory.data + done, memory.data, std::min(done, size - done));
  });
}

}  // namespace polydev::simulated
