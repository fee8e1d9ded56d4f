// Judging the product's answers.
#include "tests/model/model.h"

#include <string>
#include <utility>

namespace polydev::test::model {

Model::Model(Platform platform, bool faulty_hooks)
    : platform_(std::move(platform)), faulty_hooks_(faulty_hooks) {
  for (int buffer = 0; buffer < kBuffers; ++buffer)
    buffers_[buffer] = history_.Add(Cell{.first_value = FirstValueOf(buffer)});
}

bool Model::MayRefuse(const Step& step) const {
  const bool captured = !step.streams.empty() && IsCaptured(step.streams[0]);
  if (faulty_hooks_ || (captured && capture_.may_be_spoiled)) return true;
  const bool collective = step.kind == Kind::kAllReduce ||
                          (step.kind == Kind::kReplay && graphs_[step.graph].HasCollective());
  return collective && failures_.MayFail(groups_[step.group].threats);
}

bool Model::MayFailGroup(const Step& step) const {
  if (step.kind == Kind::kReplay) {
    const Graph& graph = graphs_[step.graph];
    const auto fails = [](const Work& work) { return work.step.kind == Kind::kFailingHost; };
    if (!graph.HasCollective()) return false;
    if (graph.shares_pool || std::ranges::any_of(graph.body, fails)) return true;
  }
  return failures_.MayFail(streams_[step.streams[0]].causes);
}

void Model::ApplyAllReduce(const Step& step, const Answer& answer) {
  std::vector<int> streams = step.streams;
  for (size_t i = 0; i < streams.size(); ++i) {
    if (step.mode != Mode::kBlocking && answer.status[i] != POLYDEV_OK) streams[i] = kNone;
  }
  const std::vector<Position> tasks = Reduce(Bind(step), streams, kNone);
  if (step.mode != Mode::kBlocking) {
    for (size_t i = 0; i < streams.size(); ++i) {
      if (streams[i] != kNone) events_[step.events[i]] = tasks[i];
    }
    return;
  }
  Position all;
  for (const Position& task : tasks) {
    all.earlier.Add(task.earlier);
    all.causes.Add(task.causes);
  }
  SpreadDoubts();
  Observe(all, Mode::kPlain, answer.status[0]);
}

void Model::ApplyQueueing(const Step& step, const Answer& answer) {
  const bool blocking = step.kind == Kind::kAllReduce && step.mode == Mode::kBlocking;
  const bool captured = IsCaptured(step.streams[0]);
  if (answer.status[0] != POLYDEV_OK && !blocking) {
    if (!MayRefuse(step)) throw Breach("a valid call was refused");
    capture_.may_be_spoiled |= captured;
    return;
  }
  // The first rank's work may fail the group before the second rank calls.
  if (!answer.ok() && !blocking && !MayRefuse(step) && !MayFailGroup(step))
    throw Breach("a valid call was refused");
  if (step.kind == Kind::kAllocate) {
    Allocate(step);
  } else if (captured) {
    Capture(step);
  } else if (step.kind == Kind::kAllReduce) {
    ApplyAllReduce(step, answer);
  } else if (step.kind == Kind::kReplay) {
    Replay(step, answer);
  } else {
    Queue(Bind(step), step.streams[0], kNone);
  }
}

void Model::EndCapture(const Answer& answer) {
  if (!answer.ok() && !capture_.may_be_spoiled && !faulty_hooks_)
    throw Breach("a sound capture failed");
  if (answer.ok()) graphs_[captured_graph_] = capture_;
  capture_ = {};
}

void Model::Observe(const Position& position, Mode mode, polydev_status status) {
  if ((mode == Mode::kQuery && status == POLYDEV_NOT_READY) ||
      (mode == Mode::kBrief && status == POLYDEV_TIMED_OUT))
    return;
  const Fails fails = failures_.Of(position.causes);
  if (status != POLYDEV_OK) {
    if (fails == Fails::kNo) throw Breach("an error, though no wait leads to a failure");
    failures_.SawFailure(position.causes);
    if (mode == Mode::kPlain) ended_.Add(position.own);
    return;
  }
  if (fails == Fails::kYes) throw Breach("success, though a wait leads to a failure");
  if (std::ranges::any_of(closed_gates_, [&](int gate) { return position.earlier.Has(gate); }))
    throw Breach("success, though a closed gate holds the work");
  failures_.SawSuccess(position.causes);
  ended_.Add(position.earlier);
}

int Model::CountStreams(int device, Fails at_least) const {
  int count = 0;
  for (int stream = device; stream < kStreams; stream += platform_.devices())
    count += failures_.Of(streams_[stream].causes) >= at_least ? 1 : 0;
  return count;
}

void Model::SynchronizeDevice(int device, int errors) {
  // Whether the device also reports a failed task, on the group's own streams, is left open.
  int most = CountStreams(device, Fails::kMaybe);
  if (device < platform_.ranks()) {
    for (const Position& task : std::exchange(tasks_[device], {}))
      most += failures_.MayFail(task.causes) ? 2 : 0;
    for (const Group& group : groups_) ended_.Add(group.nodes[device]);
  }
  if (errors > most) throw Breach("more errors than there are failed streams");
  if (errors < CountStreams(device, Fails::kYes)) throw Breach("a stream's error is missing");
  for (int stream = device; stream < kStreams; stream += platform_.devices()) {
    Position& position = streams_[stream];
    if (errors == 0) failures_.SawSuccess(position.causes);
    if (failures_.MayFail(position.causes)) position.earlier = position.own;
    ended_.Add(position.earlier);
    position.causes = {};
  }
}

void Model::Read(int buffer, const Answer& answer) const {
  if (!answer.ok()) throw Breach("an error, though no wait leads to a failure");
  const std::optional<uint32_t> value = history_.ValueOf(buffers_[buffer], failures_);
  if (!value) return;
  for (const uint32_t word : answer.words) {
    if (word != *value)
      throw Breach("the buffer holds " + std::to_string(word) + ", not " + std::to_string(*value));
  }
}

void Model::Apply(const Step& step, const Answer& answer) {
  ++time_;
  const polydev_status status = answer.status[0];
  switch (step.kind) {
    case Kind::kOpenGates: closed_gates_.clear(); break;
    case Kind::kRelease: Release(step.buffers[0]); break;
    case Kind::kBadCall:
      if (answer.ok()) throw Breach("a bad call was accepted");
      break;
    case Kind::kBegin:
      if (!answer.ok()) throw Breach("a valid call was refused");
      graphs_[captured_graph_ = step.graph] = {};
      capture_ = {.streams = step.streams,
                  .capture = captures_++,
                  .shares_pool = step.mode == Mode::kSharedPool};
      break;
    case Kind::kEnd: EndCapture(answer); break;
    case Kind::kAwaitStream: {
      Position& position = streams_[step.streams[0]];
      Observe(position, step.mode, status);
      if (step.mode != Mode::kPlain && status != POLYDEV_OK) break;
      if (status != POLYDEV_OK) position.earlier = position.own;
      position.causes = {};
      break;
    }
    case Kind::kAwaitEvent:
      Observe(events_[step.events[0]].value_or(Position()), step.mode, status);
      break;
    case Kind::kSynchronizeDevice:
      SynchronizeDevice(platform_.DeviceOf(step.streams[0]), answer.errors);
      break;
    case Kind::kRead: Read(step.buffers[0], answer); break;
    default: ApplyQueueing(step, answer);
  }
  SpreadDoubts();
}

Answer Model::Predict(const Step& step) const {
  IdSet causes;
  if (step.kind == Kind::kAwaitEvent) causes = events_[step.events[0]].value_or(Position()).causes;
  if (step.kind == Kind::kAwaitStream || step.mode == Mode::kBlocking) {
    for (const int stream : step.streams) causes.Add(streams_[stream].causes);
  }
  const bool fails =
      step.kind == Kind::kBadCall || failures_.Of(causes) == Fails::kYes ||
      (step.mode == Mode::kBlocking && (groups_[step.group].broken || step.group == kHastyGroup));
  Answer answer;
  if (fails) answer.status[0] = POLYDEV_FAILED;
  if (step.mode == Mode::kQuery) answer.status[0] = POLYDEV_NOT_READY;
  if (step.mode == Mode::kBrief) answer.status[0] = POLYDEV_TIMED_OUT;
  if (step.kind == Kind::kSynchronizeDevice)
    answer.errors = CountStreams(platform_.DeviceOf(step.streams[0]), Fails::kYes);
  return answer;
}

void Model::CheckCalls(uint32_t function, int calls) const {
  const auto [least, most] = history_.CallsOf(function, failures_);
  if (calls >= least && calls <= most) return;
  throw Breach("host function " + std::to_string(function) + " ran " + std::to_string(calls) +
               " times, not " + std::to_string(least) + " to " + std::to_string(most));
}

}  // namespace polydev::test::model
