#include "lane.h"

#include <ATen/core/LegacyTypeDispatch.h>

namespace polydev::for_torch {
namespace {

struct AllLanes {
  std::mutex mutex;
  std::map<Lane*, std::weak_ptr<Lane>> serving;
};

AllLanes& OpenLanes() {
  static auto& lanes = *new AllLanes;
  return lanes;
}

// PyTorch's store, as the core wants one.
struct StoreClient {
  c10d::Store& store;
  std::string prefix;
  const std::atomic<bool>& aborted;
  std::exception_ptr failure;

  static polydev_status Set(void* data, const char* key, const void* value, uint64_t size) {
    auto& self = *static_cast<StoreClient*>(data);
    try {
      const auto* bytes = static_cast<const uint8_t*>(value);
      self.store.set(self.prefix + key, std::vector(bytes, bytes + size));
      return POLYDEV_OK;
    } catch (const std::exception&) {
      self.failure = std::current_exception();
      return POLYDEV_FAILED;
    }
  }

  // It polls, since a waiting client serves no other thread.
  static polydev_status Get(void* data, const char* key, void* value, uint64_t size,
                            uint64_t timeout_ns) {
    auto& self = *static_cast<StoreClient*>(data);
    try {
      const auto start = std::chrono::steady_clock::now();
      while (!self.store.check({self.prefix + key})) {
        TORCH_CHECK(!self.aborted, "the process group was aborted");
        const Timeout waited = std::chrono::steady_clock::now() - start;
        if (std::cmp_greater_equal(waited.count(), timeout_ns)) return POLYDEV_TIMED_OUT;
        std::this_thread::sleep_for(std::min<Timeout>(waited / 4, std::chrono::milliseconds(50)));
      }
      const std::vector<uint8_t> bytes = self.store.get(self.prefix + key);
      TORCH_CHECK(bytes.size() == size, "the store's key ", key, " is not this group's");
      std::ranges::copy(bytes, static_cast<uint8_t*>(value));
      return POLYDEV_OK;
    } catch (const std::exception&) {
      self.failure = std::current_exception();
      return POLYDEV_FAILED;
    }
  }
};

}  // namespace

class Lane::Task final : public c10d::Work {
 public:
  Task(int rank, Job its_job) : Work(rank, its_job.type), job(std::move(its_job)) {}

  std::vector<at::Tensor> result() override { return job.results; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return future_; }

  void End(const std::exception_ptr& failure) {
    finish(failure);  // First, since the future's callbacks may wait for this work.
    failure ? future_->setError(failure) : future_->markCompleted(job.results);
  }

  bool wait(std::chrono::milliseconds timeout) override {
    Work::wait(timeout);
    future_->wait();
    return true;
  }

  Job job;
  Event ready;

 private:
  c10::intrusive_ptr<c10::ivalue::Future> future_ =
      c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
};

Lane::Lane(Members members) : members_(std::move(members)) {}

Lane::~Lane() {
  const std::lock_guard guard(OpenLanes().mutex);
  OpenLanes().serving.erase(this);
}

c10::intrusive_ptr<c10d::Work> Lane::Submit(Job job, bool async) {
  TORCH_CHECK(process_ == getpid(), "the process group was made before the process was forked");
  auto task = c10::make_intrusive<Task>(members_.rank, std::move(job));
  std::unique_lock lock(mutex_);
  TORCH_CHECK(!closed_, "the process group has been destroyed");
  ++unfinished_;
  // A future's callback runs on the lane's thread, and may wait for what it submits.
  const bool nested = thread_ == std::this_thread::get_id();
  if (nested || (!async && !busy_ && queue_.empty())) {
    busy_ = true;
    lock.unlock();
    Run(*task);
    lock.lock();
    busy_ = nested;
    if (!queue_.empty() || draining_) changed_.notify_all();
    return task;
  }
  if (!task->job.device.is_cpu())
    task->ready = Stream::Current(DeviceAt(task->job.device.index())).Record();
  if (thread_ == std::thread::id()) {
    std::thread thread(&Lane::Serve, shared_from_this());
    thread_ = thread.get_id();
    thread.detach();
    const std::lock_guard guard(OpenLanes().mutex);
    OpenLanes().serving[this] = weak_from_this();
  }
  queue_.push_back(task);
  changed_.notify_all();
  return task;
}

void Lane::Serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return queue_.empty() ? closed_ : !busy_; });
    if (queue_.empty()) return;
    c10::intrusive_ptr<Task> task = std::move(queue_.front());
    queue_.pop_front();
    busy_ = true;
    lock.unlock();
    Run(*task);
    task.reset();  // That may need the GIL.
    lock.lock();
    busy_ = false;
    changed_.notify_all();
  }
}

void Lane::Run(Task& task) {
  std::exception_ptr failure;
  try {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    TORCH_CHECK(!aborted_, "the process group was aborted");
    std::optional<StreamGuard> guard;
    if (task.ready) {
      static thread_local std::map<c10::DeviceIndex, Stream> own_streams;
      Stream& own = own_streams[task.job.device.index()];
      if (!own) own = Stream::Create(DeviceAt(task.job.device.index()));
      guard.emplace(own);
      task.ready.Synchronize();
    }
    std::exchange(task.job.run, {})(*this);
    if (!task.job.device.is_cpu()) Stream::Current(DeviceAt(task.job.device.index())).Synchronize();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  --unfinished_;
  task.End(failure);
}

const Group& Lane::GroupFor(c10::Device device) {
  if (!groups_.contains(device.type())) {
    const Group group = Connect(device);
    const std::lock_guard guard(mutex_);
    groups_[device.type()] = group;
    if (aborted_) group.Abort();
  }
  return groups_.at(device.type());
}

Group Lane::Connect(c10::Device device) {
  StoreClient client = {*members_.store, device.is_cpu() ? "host/" : "device/", aborted_, {}};
  const polydev_store store = {sizeof store, 0, &client, StoreClient::Set, StoreClient::Get};
  auto desc = Sized<polydev_group_desc>();
  desc.device = (device.is_cpu() ? Device("cpu") : DeviceAt(device.index())).get();
  desc.timeout_ns =
      Timeout(std::min<std::chrono::milliseconds>(members_.timeout, std::chrono::years(100)))
          .count();
  desc.rank = members_.rank;
  desc.rank_count = members_.size;
  desc.store = &store;
  try {
    return Group::Create(desc);
  } catch (const Error&) {
    aborted_ = true;  // Its keys are no longer new.
    if (client.failure) std::rethrow_exception(client.failure);
    throw;
  }
}

void Lane::Close() {
  if (process_ != getpid()) return;
  const std::lock_guard guard(mutex_);
  closed_ = true;
  changed_.notify_all();
}

void Lane::Drain() {
  if (process_ != getpid()) return;
  std::unique_lock lock(mutex_);
  draining_ = true;
  if (thread_ != std::this_thread::get_id())
    changed_.wait(lock, [&] { return !busy_ && queue_.empty(); });
}

void Lane::Abort() {
  const std::lock_guard guard(mutex_);
  aborted_ = true;
  for (const auto& [type, group] : groups_) group.Abort();
}

void Lane::StopAll() {
  std::unique_lock all(OpenLanes().mutex);
  const auto serving = OpenLanes().serving;
  all.unlock();
  for (const auto& [key, weak] : serving) {
    const std::shared_ptr<Lane> lane = weak.lock();
    if (!lane || lane->process_ != getpid()) continue;
    if (lane->unfinished_ != 0) lane->Abort();
    lane->Drain();
  }
}

}  // namespace polydev::for_torch
