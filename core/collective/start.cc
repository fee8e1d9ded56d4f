#include "core/collective/start.h"

#include <algorithm>
#include <list>
#include <mutex>
#include "core/memory/allocation.h"
#include "core/memory/copy.h"

namespace polydev::core {
namespace {

// A call's operations, which borrow nothing.
class Work final : public RefCounted {
 public:
  Work(Group& group, std::vector<Collective> given) : operations(std::move(given)), group_(group) {
    Collective& first = operations[0];
    if (first.send_counts == nullptr) return;
    const uint32_t size = group.members().size();
    counts_.assign(first.send_counts, first.send_counts + size);
    counts_.insert(counts_.end(), first.receive_counts, first.receive_counts + size);
    first.send_counts = counts_.data();
    first.receive_counts = counts_.data() + size;
  }

  void Run(Queue& queue) {
    group_.RequireUsable();
    NativeEngine* native = group_.NativeFor(operations[0]);
    if (native == nullptr) {
      if (!queue.CatchUp()) return;
      has_run_ = true;
      group_.RunOnHost(operations);
    } else if (queue.paused()) {
      native->SubmitCaptured(queue, operations);
    } else {
      has_run_ = true;
      native->Submit(queue, operations);
      if (!watched_later) native->Watch(queue);
    }
  }

  Group& group() const { return group_; }

  std::vector<Collective> operations;
  bool watched_later = false;
  std::atomic<bool> must_run = false;

 private:
  // Or this rank's next operation would be taken for the one that the others are in.
  ~Work() override {
    if (must_run && !has_run_)
      group_.Fail({POLYDEV_FAILED, "an operation was skipped after an error in its stream"});
  }

  Group& group_;
  std::vector<uint64_t> counts_;
  std::atomic<bool> has_run_ = false;
};

class CollectiveOperation final : public PlainOperation<CollectiveOperation> {
 public:
  explicit CollectiveOperation(Ref<Work> work) : work_(std::move(work)) {}

  const char* name() const override { return KindName(work_->operations[0].kind); }
  bool may_block() const override { return true; }
  void Run(Queue& queue) override { work_->Run(queue); }

 private:
  Ref<Work> work_;
};

class Comparison final : public PlainOperation<Comparison> {
 public:
  explicit Comparison(Ref<Work> work) : work_(std::move(work)) {}

  const char* name() const override { return "comparison across ranks"; }
  void Run(Queue& /*queue*/) override { work_->group().host()->Compare(work_->operations); }

 private:
  Ref<Work> work_;
};

// A rank's sends to itself meet its receives in order, within one call.
void CheckOwnPairs(const GroupCall& call) {
  std::vector<std::pair<uint32_t, uint64_t>> sides[2];
  for (const Collective& operation : call.operations) {
    if (operation.is_pairwise() && operation.peer == call.group->members().rank)
      sides[operation.kind == POLYDEV_SEND ? 0 : 1].emplace_back(operation.type, operation.count);
  }
  if (sides[0] != sides[1])
    Fail(POLYDEV_INVALID_ARGUMENT,
         "a rank's send to itself needs a receive of the same type and count in the same call");
}

void Check(const GroupCall& call) {
  const Group& group = *call.group;
  group.RequireUsable();
  if (call.operations.size() > 1 &&
      !std::ranges::all_of(call.operations, &Collective::is_pairwise)) {
    Fail(POLYDEV_INVALID_ARGUMENT,
         "one call gives a group either one collective, or only sends and receives");
  }
  CheckOwnPairs(call);
  for (const Collective& operation : call.operations) {
    for (const Range& side : {operation.input, operation.output}) {
      if (group.is_native() && side.size != 0 && side.device == nullptr)
        group.device().Fail(POLYDEV_INVALID_ARGUMENT, group.engine_name(),
                            " takes only the device's memory, not the host's");
    }
  }
  const Collective& first = call.operations[0];
  if (group.NativeFor(first) != nullptr) return;
  if (group.host() == nullptr)
    Fail(POLYDEV_UNSUPPORTED, group.engine_name(), " lacks ", ReductionName(first.reduction),
         " of ", TypeName(first.type), ", and the host needs libpolydev_gloo.so to stand in");
  if (const Ref<Lane> lane = call.stream->lane(); lane && lane->capture().native()) {
    lane->capture().Refuse(
        Concat("the ", KindName(first.kind),
               " is staged through the host, which the driver's capture cannot take"));
  }
}

// One call on its way to its stream.
class Launch {
 public:
  Launch(GroupCall& call, uint32_t flags)
      : group_(*call.group),
        callers_(*call.stream),
        lane_(callers_.lane()),
        lock_(group_.turns().lock()),
        work_(MakeRef<Work>(group_, std::move(call.operations))) {
    const bool apart = native() == nullptr && Has(group_.device().tables().stream);
    const bool own = (flags & POLYDEV_RUN_ON_STREAM) == 0;
    if (apart) {
      stream_ = lane_ ? &callers_ : &group_.host_stream();
      callers_follows_ = !own && !lane_;
    } else {
      stream_ = own ? &group_.own_stream() : &callers_;
    }
    if (stream_ != &callers_) stream_->Follow(callers_.Record(false));
    if (!lane_) {
      group_.turns().Enter(*stream_);
      stream_->UsableQueue().EndEpochOfReleases();
    } else if (const Ref<Marker>& last = group_.last_captured.point.marker;
               last && last->capture() == &lane_->capture()) {
      stream_->Follow(group_.last_captured);
    }
    Collective& first = work_->operations[0];
    if (native() != nullptr && first.kind == POLYDEV_ALL_TO_ALL &&
        Overlap(first.input, first.output)) {
      spare_ = AllocateOnStream(*stream_, first.input.size, nullptr);
      stream_->Submit(DirectCopy(spare_->range(), first.input),
                      CopyAccesses(spare_->range(), first.input));
      first.input = spare_->range();
    }
    for (const Collective& operation : work_->operations)
      accesses_.insert(accesses_.end(), {{operation.input, POLYDEV_ARG_READ},
                                         {operation.output, POLYDEV_ARG_WRITE}});
    accesses_.push_back({{.resource = &group_}, POLYDEV_ARG_READ});
    work_->watched_later = !lane_;
  }

  // Null unless the plugin's library gets the work now.
  NativeEngine* eager_native() const { return lane_ ? nullptr : native(); }
  Group& group() const { return group_; }

  void Submit() {
    stream_->Submit(CollectiveOperation(work_), std::span<const Access>(accesses_));
    work_->must_run = !lane_;
    if (compared())
      group_.host_stream().Submit(Comparison(work_), std::span<const Access>(&accesses_.back(), 1));
  }

  Recorded Finish() {
    if (lane_) return group_.last_captured = stream_->Record(false);
    if (native() == nullptr) {
      group_.turns().Leave(*stream_);
      return stream_->Record(false);
    }
    // Only now is the work in the stream.
    Queue& queue = stream_->UsableQueue();
    for (const Access& access : accesses_) {
      if (access.range.resource != nullptr) access.range.resource->RecordUse(queue, queue.epoch());
    }
    group_.turns().Leave(*stream_);
    Recorded end = {{native()->Watch(queue)}, Observing() ? NotesOf(stream_->id()) : Notes()};
    if (!compared()) return end;
    group_.host_stream().Follow(end);
    return group_.host_stream().Record(false);
  }

  // It may block until the operation has ended, so all of the call's must have been submitted.
  void HoldCallersStream(const Recorded& end) const {
    if (callers_follows_) callers_.Follow(end);
  }

 private:
  bool compared() const {
    return eager_native() != nullptr && Validating() && group_.host() != nullptr;
  }
  NativeEngine* native() const { return group_.NativeFor(work_->operations[0]); }

  Group& group_;
  Stream& callers_;
  const Ref<Lane> lane_;
  const std::lock_guard<Lock> lock_;
  const Ref<Work> work_;
  Stream* stream_;
  bool callers_follows_ = false;
  Ref<Buffer> spare_;
  std::vector<Access> accesses_;
};

bool IsIdle(Queue& queue) {
  const Queue::Progress progress = queue.Query();
  return progress.idle && !progress.failure;
}

}  // namespace

bool TryRunAtOnce(Group& group, Stream& stream, const Collective& operation) {
  if (group.is_native() || operation.is_pairwise() || Observing() || stream.may_capture())
    return false;
  group.RequireUsable();
  Queue& queue = stream.UsableQueue();
  for (Resource* resource : {operation.input.resource, operation.output.resource}) {
    if (resource != nullptr && resource->MustFollowHome(queue) && resource->MarkerToFollow(queue))
      return false;
  }
  const std::lock_guard guard(group.turns().lock());
  if (!IsIdle(queue) || !group.turns().TryRest()) return false;
  group.RunOnHost({&operation, 1});
  return true;
}

std::vector<Recorded> Start(std::span<GroupCall> calls, uint32_t flags) {
  std::vector<GroupCall*> order;
  for (GroupCall& call : calls) {
    Check(call);
    if (const Ref<Lane> lane = call.stream->lane(); lane && (flags & POLYDEV_RUN_BLOCKING) != 0)
      lane->capture().Refuse("a blocking collective cannot be captured");
    order.push_back(&call);
  }
  std::ranges::sort(order, {}, &GroupCall::group);  // That of their locks.
  std::list<Launch> launches;
  for (GroupCall* call : order) launches.emplace_back(*call, flags);

  std::list<NativeEngine::Batch> batches;
  size_t submitted = 0;
  std::vector<Recorded> ends(calls.size());
  try {
    for (const Launch& launch : launches) {
      if (launch.eager_native() != nullptr) batches.emplace_front(launch.group().device());
    }
    for (Launch& launch : launches) {
      launch.Submit();
      ++submitted;
    }
    for (NativeEngine::Batch& batch : batches) batch.End();
    auto call = order.begin();
    for (Launch& launch : launches) ends[*call++ - calls.data()] = launch.Finish();
  } catch (const std::exception&) {
    for (const Launch& launch : launches) {
      if (submitted != 0) launch.group().Fail(CurrentError());
    }
    // A hook also fails once an earlier failure has aborted its communicator. That is the cause.
    for (const Launch& launch : launches) launch.group().RequireUsable();
    throw;
  }
  auto call = order.begin();
  for (const Launch& launch : launches) launch.HoldCallersStream(ends[*call++ - calls.data()]);
  return ends;
}

}  // namespace polydev::core
