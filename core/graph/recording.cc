#include "core/graph/recording.h"

#include <algorithm>
#include <utility>
#include "core/base/log.h"
#include "core/base/settings.h"
#include "core/base/thread_state.h"
#include "core/stream/device_queues.h"
#include "core/stream/native_marker.h"

namespace polydev::core {

namespace {

// Afterwards the driver need not be asked about any event of its native stream. Failures stay.
void Drain(Queue& queue) {
  queue.Await(Deadline(GetSettings().timeout_ns));
  DeviceQueues::Of(queue.device()).Collect();
}

}  // namespace

class Recording::Branch final : public Lane {
 public:
  Branch(Recording& recording, Stream& of)
      : Lane(recording), stream(&of), real(&of.UsableQueue()), recording_(recording) {}

  // Only the stream's own calls reach a lane, and Stream gives those to the capture.
  void Enqueue(Operation& operation) override { recording_.Add(*this, operation, {}); }
  bool CatchUp() override { recording_.Refuse("a wait on the host cannot be captured"); }
  void Follow(const Ref<Marker>& marker) override {
    recording_.Follow(*stream, {.point = {marker}});
  }
  void CallHost(const Ref<HostCall>& call) override { stream->CallHost(call); }
  void Keep(Ref<RefCounted> object) noexcept override { HoldLazily(std::move(object)); }

  Progress Query() override { return {.idle = recording_.ended_}; }
  bool stands_still() const override { return !recording_.ended_; }

  // These are the capture's, and empty once it has ended.
  Ref<Stream> stream;
  Ref<Queue> real;
  size_t index = 0;
  Position position;
  bool captured = false;  // Whether the driver has taken it into the capture.

 private:
  Ref<Marker> Record(uint32_t /*flags*/) override { return recording_.Mark(*this); }
  void Resume() override {}

  Recording& recording_;
};

class Recording::Point final : public Marker {
 public:
  Point(Recording& recording, Position at, polydev_plugin_event* native)
      : Marker(recording.device(), &recording), position(std::move(at)), recording_(&recording) {
    set_handle(native);
  }

  bool Done() override { return recording_->ended_; }
  bool Wait(const Deadline& /*deadline*/) override { return Done(); }

  const Position position;

 private:
  const Ref<Recording> recording_;
};

void Recording::Position::Merge(const Position& other) {
  // A tail that the other side has passed is implied by that side's own.
  const auto has = [](const Position& side, const Tail& tail) {
    return std::ranges::count(side.tails, tail.node, &Tail::node) != 0;
  };
  std::vector<Tail> merged;
  for (const Tail& tail : tails) {
    if (tail.step > other.StepsOf(tail.branch) || has(other, tail)) merged.push_back(tail);
  }
  for (const Tail& tail : other.tails) {
    if (tail.step > StepsOf(tail.branch)) merged.push_back(tail);
  }
  steps.resize(std::max(steps.size(), other.steps.size()));
  for (size_t branch = 0; branch < steps.size(); ++branch)
    steps[branch] = std::max(steps[branch], other.StepsOf(branch));
  tails = std::move(merged);
}

Recording::Recording(Device& device, uint32_t mode, uint64_t pool_id)
    : Capture(device, mode),
      program_(MakeRef<Program>(device, pool_id)),
      pool_id_(program_->pool().id()) {}

Ref<Recording> Recording::Begin(Stream& stream, uint32_t mode, uint64_t pool_id) {
  Device& device = stream.device();
  auto recording = Ref<Recording>::Adopt(new Recording(device, mode, pool_id));
  try {
    if (recording->native()) recording->frees_paused_.emplace(device);
    const Branch& first = recording->AddBranch(stream);
    if (recording->native()) {
      device.Check(device.tables().graph.capture_begin(device.handle(), first.real->handle(), mode),
                   "capture_begin");
      recording->begun_natively_ = true;
    }
    recording->Register();
  } catch (const std::exception&) {
    recording->GiveUp();
    throw;
  }
  return recording;
}

Recording::Branch& Recording::AddBranch(Stream& stream) {
  const auto branch = MakeRef<Branch>(*this, stream);
  if (native() && (device().tables().graph.flags & POLYDEV_GRAPH_IDLE_FIRST) != 0 && !stream.lane())
    Drain(*branch->real);
  if (!stream.EnterLane(*branch))
    device().Fail(POLYDEV_INVALID_STATE, stream.id().Name(), " is in another capture already");
  try {
    const std::lock_guard guard(lock_);
    RequireSound();
    branch->index = branches_.size();
    branch->position.steps.resize(branch->index + 1);
    branch->position.steps.back() = 1;
    branches_.push_back(branch);
  } catch (const std::exception&) {
    stream.LeaveLane();
    throw;
  }
  return *branch;
}

void Recording::RequireSound() const {
  if (ended_)
    device().Fail(POLYDEV_INVALID_STATE,
                  "the capture has ended; an event that was recorded in it must be recorded again");
  if (spoiled_by_)
    device().Fail(POLYDEV_INVALID_STATE,
                  "the capture has been spoiled, and can only be ended: ", *spoiled_by_);
}

void Recording::Spoil(std::string_view why) {
  const char* call = ThisThread().call.load();
  const std::lock_guard guard(lock_);
  if (!spoiled_by_) spoiled_by_ = Concat(call != nullptr ? call : "a call", ": ", why);
}

void Recording::Refuse(std::string_view why) {
  if (ended_) RequireSound();
  Spoil(why);
  device().Fail(POLYDEV_INVALID_STATE, why, "; the capture is spoiled");
}

// The memory's earlier owner may have work in this capture, or still queued outside it.
void Recording::Prepare(Branch& branch, Resource& resource) {
  if (!resource.MustFollowHome(branch)) return;
  const Ref<Marker> marker = resource.MarkerToFollow(branch);
  if (marker && (marker->capture() == nullptr || marker->capture() == this))
    Follow(*branch.stream, {.point = {marker}});
}

// The capture's own buffers are not kept, so that it can reuse their memory. The pool keeps that.
void Recording::NoteUse(Branch& branch, Resource& resource, uint64_t epoch) {
  {
    const std::lock_guard guard(lock_);
    RequireSound();
    if (std::ranges::count(branches_, resource.home(),
                           [](const Ref<Branch>& one) -> const Queue* { return one.get(); }) == 0) {
      program_->Keep(resource);
      return;
    }
  }
  resource.RecordUse(branch, epoch);
}

void Recording::Name(Lane& lane, Resource& resource) {
  Prepare(static_cast<Branch&>(lane), resource);
  NoteUse(static_cast<Branch&>(lane), resource, Resource::kUntilRelease);
}

void Recording::Add(Lane& lane, Operation& operation, std::span<const Access> accesses) {
  auto& branch = static_cast<Branch&>(lane);
  device().RequireUsable();
  for (const Access& access : accesses) {
    if (access.range.resource != nullptr) Name(lane, *access.range.resource);
  }
  if (native()) {
    if (const std::lock_guard guard(lock_); ended_ || spoiled_by_) RequireSound();
    try {
      operation.Run(*branch.real);
    } catch (const Error& error) {
      const std::string why = Concat("the ", operation.is_kernel() ? "kernel " : "",
                                     operation.name(), " cannot be captured: ", error.what());
      Spoil(why);
      Fail(error.status(), why);
    }
  }
  const std::lock_guard guard(lock_);
  RequireSound();
  Position& position = branch.position;
  std::vector<size_t> before(position.tails.size());
  std::ranges::transform(position.tails, before.begin(), &Position::Tail::node);
  position.tails.reserve(1);
  const size_t node = program_->Add(operation, accesses, branch.stream->id().number, before);
  position.tails.assign({{branch.index, ++position.steps[branch.index], node}});
}

Ref<Marker> Recording::Mark(Branch& branch) {
  const std::lock_guard guard(lock_);
  polydev_plugin_event* event = nullptr;
  if (native() && !ended_ && !spoiled_by_) {
    native_events_.emplace_back();
    event = (native_events_.back() = NativeMarker::Record(device(), branch.real->handle(), 0))
                ->handle();
  }
  return MakeRef<Point>(*this, branch.position, event);
}

void Recording::Follow(Stream& stream, const Recorded& record) {
  Capture* source = record.point.marker->capture();
  if (source == nullptr) {
    const std::lock_guard guard(lock_);
    RequireSound();
    program_->Require(record);
    return;
  }
  if (source != this) {
    if (!record.point.marker->Done()) Spoil("a stream waited for an event of another capture");
    source->Refuse("a stream of one capture cannot wait for an event of another");
  }
  if (const std::lock_guard guard(lock_); ended_ || spoiled_by_) RequireSound();
  if (&stream.device() != &device())
    Refuse("a stream of " + stream.device().Label() + " cannot join a capture on another device");
  const Ref<Lane> lane = stream.lane();
  Wait(lane ? static_cast<Branch&>(*lane) : AddBranch(stream),
       static_cast<const Point&>(*record.point.marker));
}

void Recording::Wait(Branch& branch, const Point& point) {
  try {
    const std::lock_guard guard(lock_);
    RequireSound();
    if (native())
      device().Check(device().tables().stream.stream_wait_event(
                         device().handle(), branch.real->handle(), point.handle()),
                     "stream_wait_event");
    branch.captured = true;
    branch.position.Merge(point.position);
  } catch (const std::exception& error) {
    Spoil(error.what());
    throw;
  }
}

std::optional<std::string> Recording::FindFault() const {
  if (spoiled_by_) return "the capture was spoiled by " + *spoiled_by_;
  for (const Ref<Branch>& branch : branches_) {
    if (branches_[0]->position.StepsOf(branch->index) == branch->position.steps[branch->index])
      continue;
    return Concat(branch->stream->id().Name(), " has not joined: before the end, ",
                  branches_[0]->stream->id().Name(),
                  " must wait for an event that follows all of its work");
  }
  return std::nullopt;
}

void Recording::EndNatively(bool keep) {
  Device& owner = device();
  polydev_plugin_stream* first = branches_[0]->real->handle();
  // What a framework has launched on the others since they joined is part of the graph too.
  std::exception_ptr failure;
  for (const Ref<Branch>& branch : std::span(branches_).subspan(1)) {
    if (!branch->captured) continue;
    try {
      native_events_.emplace_back();
      native_events_.back() = NativeMarker::Record(owner, branch->real->handle(), 0);
      owner.Check(owner.tables().stream.stream_wait_event(owner.handle(), first,
                                                          native_events_.back()->handle()),
                  "stream_wait_event");
    } catch (const std::exception&) {
      if (!failure) failure = std::current_exception();
    }
  }
  polydev_plugin_graph* graph = nullptr;
  const polydev_status status =
      owner.tables().graph.capture_end(owner.handle(), first, keep && !failure ? &graph : nullptr);
  if (failure) std::rethrow_exception(failure);
  owner.Check(status, "capture_end");
  if (keep && graph == nullptr)
    owner.Fail(POLYDEV_FAILED, "the hook capture_end gave a NULL graph");
  program_->set_native(graph);
}

void Recording::Stop(bool keep) {
  std::exception_ptr failure;
  std::vector<Ref<Branch>> branches;
  std::vector<Ref<Marker>> native_events;
  const bool forked = generation_ != Generation();
  {
    const std::lock_guard guard(lock_);
    if (ended_) return;
    try {
      if (begun_natively_ && !forked && !Exiting()) EndNatively(keep);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    ended_ = true;
    branches.swap(branches_);
    native_events.swap(native_events_);
  }
  Unregister();
  for (const Ref<Branch>& branch : branches) branch->stream->LeaveLane();
  for (const Ref<Branch>& branch : branches) {
    if (!forked) {
      branch->Close();
      branch->TryFinish();
    }
    branch->stream = {};
    branch->real = {};
    branch->KeepStage({});
  }
  native_events.clear();
  frees_paused_.reset();
  if (failure) std::rethrow_exception(failure);
}

Ref<Program> Recording::End() {
  try {
    if (generation_ != Generation())
      device().Fail(POLYDEV_USED_AFTER_FORK, "the capture began before the process was forked");
    device().RequireUsable();
    if (const std::lock_guard guard(lock_); const auto fault = FindFault())
      device().Fail(POLYDEV_INVALID_STATE, *fault, "; the graph is empty");
    Stop(true);
  } catch (const std::exception&) {
    GiveUp();
    throw;
  }
  return std::exchange(program_, {});
}

void Recording::GiveUp() noexcept {
  try {
    Stop(false);
  } catch (const std::exception& error) {
    Log(POLYDEV_LOG_INFO, "giving up a capture: ", error.what());
  }
  program_ = {};
}

}  // namespace polydev::core
