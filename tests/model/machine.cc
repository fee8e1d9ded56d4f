#include "tests/model/machine.h"

#include "tests/model/local_group.h"

namespace polydev::test::model {
namespace {

constexpr uint64_t kWords = 64;
constexpr uint64_t kBytes = kWords * sizeof(uint32_t);
constexpr uint64_t kSharedPool = 1;
constexpr uint32_t kUnknownFlag = 1U << 30;
constexpr uint64_t kBriefNanoseconds = 500'000;
// An injected fault strikes once on each device, so a third attempt gets through.
constexpr int kAttempts = 3;
// More errors than any device of a correct product has to report.
constexpr int kMostErrors = 1000;

uint64_t TimeoutOf(const Step& step) {
  return step.mode == Mode::kBrief ? kBriefNanoseconds : POLYDEV_FOREVER;
}

}  // namespace

Machine::Machine(const Platform& platform, const Program& program) : platform_(platform) {
  for (const std::string& place : platform.places)
    readers_.push_back(Stream::Create(devices_.emplace_back(place)));
  for (int stream = 0; stream < kStreams; ++stream)
    streams_[stream] = Stream::Create(devices_[platform.DeviceOf(stream)]);
  for (int buffer = 0; buffer < kBuffers; ++buffer) {
    const Stream& stream = streams_[buffer % kStreams];
    const std::vector<uint32_t> words(kWords, FirstValueOf(buffer));
    buffers_[buffer] = stream.Allocate(kBytes);
    stream.Copy(buffers_[buffer], words.data(), kBytes, POLYDEV_COPY_READ_NOW);
  }
  for (const Stream& stream : streams_) stream.Synchronize();
  for (const Step& step : program.steps) {
    if (step.kind != Kind::kAllReduce && step.mode != Mode::kLastRankWithBadType) continue;
    if (groups_[step.group].empty())
      groups_[step.group] = LocalGroup(platform, step.group == kHastyGroup ? kHaste : kPatience);
  }
}

std::map<uint32_t, int> Machine::calls() const {
  std::map<uint32_t, int> calls;
  for (const auto& [id, count] : calls_) calls[id] = *count;
  return calls;
}

polydev_status Machine::Try(const std::function<void()>& call) {
  try {
    call();
    return POLYDEV_OK;
  } catch (const Error& error) {
    message_ = error.what();
    return error.status();
  }
}

// A rank that gave up after another's call had been taken would leave that one waiting, so a
// refused call is repeated. If the refused call had queued anything, the results show it twice.
Answer Machine::TryForEachRank(const Step& step, const std::function<void(size_t)>& call) {
  Answer answer;
  for (size_t i = 0; i < step.streams.size(); ++i) {
    for (int attempt = 0; attempt < (i == 0 ? 1 : kAttempts); ++attempt) {
      answer.status[i] = answer.status[0] != POLYDEV_OK ? answer.status[0] : Try([&] { call(i); });
      if (answer.status[i] == POLYDEV_OK) break;
    }
  }
  return answer;
}

std::shared_ptr<std::atomic<int>> Machine::CounterFor(const Step& step) {
  return calls_[step.id] = std::make_shared<std::atomic<int>>(0);
}

void Machine::CallHost(const Step& step) {
  streams_[step.streams[0]].CallHost(
      [kind = step.kind, calls = CounterFor(step), opened = gates_opened_]() -> polydev_status {
        if (kind == Kind::kGate) opened.wait();
        ++*calls;
        return kind == Kind::kFailingHost ? POLYDEV_FAILED : POLYDEV_OK;
      });
}

Collective Machine::Sum(const Step& step, size_t index) {
  const Buffer& buffer = buffers_[step.buffers[index]];
  const int stream = step.streams[index];
  return groups_[step.group][platform_.DeviceOf(stream)].Bind(
      {POLYDEV_ALL_REDUCE, buffer, buffer, kWords, POLYDEV_INT32}, streams_[stream]);
}

void Machine::CallBadly(const Step& step) {
  const Stream& stream = streams_[step.streams[0]];
  if (step.mode == Mode::kFillPastTheEnd) {
    stream.Fill(buffers_[step.buffers[0]], kBytes + sizeof step.id, step.id);
  } else if (step.mode == Mode::kHostWithBadFlags) {
    const auto count = [](void* calls) -> polydev_status {
      ++*static_cast<std::atomic<int>*>(calls);
      return POLYDEV_OK;
    };
    Check(Api().call_host(stream.get(), count, nullptr, CounterFor(step).get(), kUnknownFlag));
  } else {
    std::vector<Collective> sums;
    sums.reserve(step.streams.size());
    for (size_t i = 0; i < step.streams.size(); ++i) sums.push_back(Sum(step, i));
    sums.back().type = UINT32_MAX;
    StartTogether(sums);
  }
}

Answer Machine::AllReduce(const Step& step) {
  uint32_t flags = 0;
  if (step.mode == Mode::kOnStream) flags = POLYDEV_RUN_ON_STREAM;
  if (step.mode == Mode::kBlocking) flags = POLYDEV_RUN_BLOCKING;
  const auto start = [&](size_t first, size_t end) {
    std::vector<Collective> sums;
    sums.reserve(end - first);
    for (size_t i = first; i < end; ++i) sums.push_back(Sum(step, i));
    const std::vector<Event> tasks = StartTogether(sums, flags);
    for (size_t i = first; i < end; ++i) {
      const Stream& stream = streams_[step.streams[i]];
      if (stream.capturing()) {
        stream.Wait(tasks[i - first]);  // The group's stream must join the capture before its end.
      } else if (!step.events.empty()) {
        events_[step.events[i]] = tasks[i - first];
      }
    }
  };
  if (step.rank_by_rank) return TryForEachRank(step, [&](size_t i) { start(i, i + 1); });
  const polydev_status status = Try([&] { start(0, step.streams.size()); });
  return {.status = {status, status}};
}

void Machine::Begin(const Step& step) {
  std::vector<Graph>& graphs = graphs_[captured_graph_ = step.graph];
  graphs.clear();
  for (const int stream : step.streams) {
    graphs.push_back(
        Graph::Create(POLYDEV_CAPTURE_RELAXED, step.mode == Mode::kSharedPool ? kSharedPool : 0));
    graphs.back().Begin(streams_[stream]);
  }
}

Answer Machine::End() {
  Answer answer;
  const std::vector<Graph>& graphs = graphs_[captured_graph_];
  for (size_t i = 0; i < graphs.size(); ++i) answer.status[i] = Try([&] { graphs[i].End(); });
  return answer;
}

Answer Machine::Read(int buffer) {
  Answer answer = {.words = std::vector<uint32_t>(kWords)};
  const Stream& reader = readers_[platform_.DeviceOf(buffer)];
  const bool may_be_struck = std::getenv("POLYDEV_SIM_FAULTS") != nullptr;
  for (int attempt = 0; attempt < (may_be_struck ? kAttempts : 1); ++attempt) {
    answer.status[0] = Try([&] {
      reader.Copy(answer.words.data(), buffers_[buffer], kBytes);
      reader.Synchronize();
    });
    if (answer.ok()) break;
  }
  return answer;
}

void Machine::Call(const Step& step) {
  const Stream stream = step.streams.empty() ? Stream() : streams_[step.streams[0]];
  const auto buffer = [&](size_t i) -> Buffer& { return buffers_[step.buffers[i]]; };
  const auto event = [&]() -> Event& { return events_[step.events[0]]; };
  const bool query = step.mode == Mode::kQuery;
  switch (step.kind) {
    case Kind::kFill: stream.Fill(buffer(0), kBytes, step.id); break;
    case Kind::kCopy: stream.Copy(buffer(0), buffer(1), kBytes); break;
    case Kind::kDraw: stream.Draw(buffer(0), kWords, POLYDEV_DRAW_BITS); break;
    case Kind::kOpenGates:
      std::exchange(gates_, {}).set_value();
      gates_opened_ = gates_.get_future();
      break;
    case Kind::kRecord: event() = stream.Record(event() ? event() : Event::Create()); break;
    case Kind::kWait: stream.Wait(event()); break;
    case Kind::kRelease: buffer(0) = {}; break;
    case Kind::kAllocate: buffer(0) = stream.Allocate(kBytes); break;
    case Kind::kBegin: Begin(step); break;
    case Kind::kBadCall: CallBadly(step); break;
    case Kind::kAwaitStream:
      Check(query ? Api().stream_query(stream.get())
                  : Api().stream_synchronize(stream.get(), TimeoutOf(step)));
      break;
    case Kind::kAwaitEvent:
      Check(query ? Api().event_query(event().get())
                  : Api().event_synchronize(event().get(), TimeoutOf(step)));
      break;
    default: CallHost(step);
  }
}

Answer Machine::Execute(const Step& step) {
  message_.clear();
  Answer answer;
  switch (step.kind) {
    case Kind::kAllReduce: return AllReduce(step);
    case Kind::kEnd: return End();
    case Kind::kRead: return Read(step.buffers[0]);
    case Kind::kReplay:
      return TryForEachRank(
          step, [&](size_t i) { graphs_[step.graph][i].Replay(streams_[step.streams[i]]); });
    case Kind::kSynchronizeDevice:
      while (answer.errors < kMostErrors &&
             Try([&] { devices_[platform_.DeviceOf(step.streams[0])].Synchronize(); }) !=
                 POLYDEV_OK)
        ++answer.errors;
      return answer;
    default: answer.status[0] = Try([&] { Call(step); }); return answer;
  }
}

}  // namespace polydev::test::model
