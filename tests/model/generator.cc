#include "tests/model/generator.h"

#include <random>
#include <sstream>

#include "tests/model/model.h"

namespace polydev::test::model {
namespace {

struct FeatureInfo {
  Feature feature;
  int percent;  // Of the programs that have it.
  const char* name;
};

constexpr FeatureInfo kFeatures[] = {{Feature::kFailures, 60, "failures"},
                                     {Feature::kGates, 60, "gates"},
                                     {Feature::kHookFaults, 20, "hook_faults"},
                                     {Feature::kBadCalls, 30, "bad_calls"},
                                     {Feature::kOtherBackend, 50, "other_backend"},
                                     {Feature::kFarCopies, 50, "far_copies"},
                                     {Feature::kReuse, 60, "reuse"},
                                     {Feature::kDraws, 30, "draws"},
                                     {Feature::kCaptures, 60, "captures"},
                                     {Feature::kPools, 70, "pools"},
                                     {Feature::kGraphInputs, 60, "graph_inputs"},
                                     {Feature::kGroups, 60, "groups"},
                                     {Feature::kRankByRank, 50, "rank_by_rank"},
                                     {Feature::kLooseTasks, 70, "loose_tasks"},
                                     {Feature::kAbsentRank, 35, "absent_rank"},
                                     {Feature::kGraphGroups, 70, "graph_groups"},
                                     {Feature::kBesideCapture, 70, "beside_capture"}};

// Proposes random steps, and keeps those that its own model admits. When a step would race with
// queued work, the generator usually adds the wait that a user would write.
class Generator {
 public:
  Generator(const Platform& platform, uint64_t seed, const Features& allowed)
      : platform_(platform),
        random_(seed),
        features_(Choose(allowed)),
        program_{.faults = ChooseFaults(), .delay = Chance(30) ? "200us" : "", .seed = seed},
        model_(platform, !program_.faults.empty()) {}

  Program Write(size_t length) {
    while (program_.steps.size() < length) AddAnything();
    return program_;
  }

 private:
  // The standard distributions differ between libraries, and a seed must not.
  int Below(int limit) { return static_cast<int>(random_() % limit); }
  bool Chance(int percent) { return Below(100) < percent; }
  bool Has(Feature feature) const { return features_.contains(feature); }

  Features Choose(const Features& allowed) {
    Features chosen;
    for (const FeatureInfo& info : kFeatures) {
      if (Chance(info.percent) && allowed.contains(info.feature)) chosen.insert(info.feature);
    }
    return chosen;
  }

  std::string ChooseFaults() {
    if (!Has(Feature::kHookFaults) || platform_.faulty_hooks.empty()) return "";
    const std::string& hook =
        platform_.faulty_hooks[Below(static_cast<int>(platform_.faulty_hooks.size()))];
    // The runner copies to give the buffers their first values.
    const int spared = hook == "copy" ? kBuffers / platform_.devices() : 0;
    return hook + ":fail@" + std::to_string(spared + 1 + Below(4));
  }

  int AnyDevice() {
    return Below(Has(Feature::kOtherBackend) ? platform_.devices() : platform_.ranks());
  }
  int OnDevice(int device, int count) {
    return device + platform_.devices() * Below(count / platform_.devices());
  }
  int StreamOn(int device) { return OnDevice(device, kStreams); }
  int AnyStream() { return StreamOn(AnyDevice()); }
  int BufferFor(int stream) { return OnDevice(platform_.DeviceOf(stream), kBuffers); }
  int Sibling(int stream) { return StreamOn(platform_.DeviceOf(stream)); }
  std::vector<int> StreamForEachRank() {
    std::vector<int> streams(platform_.ranks());
    for (int rank = 0; rank < platform_.ranks(); ++rank) streams[rank] = StreamOn(rank);
    return streams;
  }

  bool AddIfAdmitted(Step step) {
    if (!model_.Admits(step)) return false;
    step.id = 100 + static_cast<uint32_t>(program_.steps.size());
    model_.Apply(step, model_.Predict(step));
    program_.steps.push_back(step);
    return true;
  }

  bool Add(const Step& step) {
    for (int attempt = 0; attempt < 3 && model_.IsValid(step); ++attempt) {
      const std::optional<Model::Race> race = model_.FindRace(step);
      if (!race) return AddIfAdmitted(step);
      if (race->other == kNone || Chance(25)) break;
      if (race->waiter == kNone) {
        AddIfAdmitted({.kind = Kind::kAwaitStream, .streams = {race->other}});
      } else {
        AddWait(race->waiter, race->other);
      }
    }
    return false;
  }

  void AddWait(int waiter, int other) {
    const int event = Below(kEvents);
    if (AddIfAdmitted({.kind = Kind::kRecord, .streams = {other}, .events = {event}}))
      AddIfAdmitted({.kind = Kind::kWait, .streams = {waiter}, .events = {event}});
  }

  void AddFill(int stream, int buffer) {
    Add({.kind = Kind::kFill, .streams = {stream}, .buffers = {buffer}});
  }

  void AddCopy(int stream, int to, int from) {
    if (to != from) Add({.kind = Kind::kCopy, .streams = {stream}, .buffers = {to, from}});
  }

  void AddWork(int stream) {
    const auto any_buffer = [&] {
      return BufferFor(Has(Feature::kFarCopies) && Chance(40) ? AnyStream() : stream);
    };
    const int choice = Below(100);
    if (choice < 30) {
      AddFill(stream, BufferFor(stream));
    } else if (choice < 65) {
      const int to = any_buffer();
      AddCopy(stream, to, any_buffer());
    } else if (choice < 77) {
      Add({.kind = Kind::kHost, .streams = {stream}});
    } else if (choice < 88 && Has(Feature::kFailures)) {
      Add({.kind = Kind::kFailingHost, .streams = {stream}});
    } else if (choice >= 88 && Has(Feature::kDraws)) {
      Add({.kind = Kind::kDraw, .streams = {stream}, .buffers = {BufferFor(stream)}});
    }
  }

  bool Reallocate(int stream, int buffer) {
    Add({.kind = Kind::kRelease, .buffers = {buffer}});
    return Add({.kind = Kind::kAllocate, .streams = {stream}, .buffers = {buffer}});
  }

  // A stream's memory is reused at once by that stream, so another that uses it next must follow.
  void AddReuse() {
    const int stream = AnyStream();
    const int buffer = BufferFor(stream);
    for (int times = 1 + Below(2); times > 0; --times) {
      if (Chance(50)) AddWork(stream);
      if (Reallocate(stream, buffer)) AddFill(Sibling(stream), buffer);
    }
  }

  void AddAllReduce(const std::vector<int>& streams, int group) {
    const bool captured = std::ranges::count(model_.capturing(), streams[0]) != 0;
    if (!captured && !model_.capturing().empty() && !Has(Feature::kBesideCapture)) return;
    Step step = {.kind = Kind::kAllReduce, .streams = streams, .group = group};
    step.mode = std::array{Mode::kPlain, Mode::kPlain, Mode::kOnStream, Mode::kBlocking}[Below(4)];
    step.rank_by_rank = Has(Feature::kRankByRank) && step.mode != Mode::kBlocking &&
                        model_.capturing().empty() && Chance(50);
    int event = Below(kEvents);
    for (const int stream : streams) {
      step.buffers.push_back(BufferFor(stream));
      if (step.mode != Mode::kBlocking && !captured) step.events.push_back(++event % kEvents);
    }
    if (!Add(step)) return;
    for (size_t i = 0; i < step.events.size(); ++i) {
      const std::vector<int> task = {step.events[i]};
      if (!Has(Feature::kLooseTasks) || Chance(30))
        Add({.kind = Kind::kWait, .streams = {streams[i]}, .events = task});
      if (Chance(group == kHastyGroup ? 70 : 20))
        Add({.kind = Kind::kWait, .streams = {AnyStream()}, .events = task});
      if (Chance(group == kHastyGroup ? 50 : 10)) Add({.kind = Kind::kAwaitEvent, .events = task});
    }
    if (Chance(15) && Add({.kind = Kind::kSynchronizeDevice, .streams = {streams[0]}}))
      Add({.kind = Kind::kRead, .buffers = {step.buffers[0]}});
  }

  void AddCollective() {
    std::vector<int> streams = StreamForEachRank();
    const bool hasty = Has(Feature::kAbsentRank) && platform_.ranks() > 1 && Chance(35);
    if (hasty && Chance(60)) streams = {streams[Below(2)]};
    AddAllReduce(streams, hasty ? kHastyGroup : kPatientGroup);
  }

  // A buffer of the graph's pool takes the place of one that the graph has just used as scratch.
  // Returns that buffer if the graph reads it first, and otherwise kNone.
  int AddPoolBuffer(int stream) {
    const int buffer = BufferFor(stream);
    for (int times = Below(2); times > 0; --times) {
      if (Reallocate(stream, buffer)) AddFill(stream, buffer);
    }
    if (!Reallocate(stream, buffer)) return kNone;
    const bool is_input = Has(Feature::kGraphInputs) && Chance(60);
    if (!is_input) AddFill(stream, buffer);
    AddCopy(stream, BufferFor(stream), buffer);
    return is_input ? buffer : kNone;
  }

  void AddCapture() {
    const bool with_group =
        Has(Feature::kGroups) && Has(Feature::kGraphGroups) && platform_.captures_collectives;
    const bool for_ranks = with_group && Chance(70);
    const std::vector<int> streams = for_ranks ? StreamForEachRank() : std::vector{AnyStream()};
    const int graph = Below(kGraphs);
    const Mode mode = Has(Feature::kPools) && Chance(80) ? Mode::kSharedPool : Mode::kPlain;
    if (!Add({.kind = Kind::kBegin, .mode = mode, .streams = streams, .graph = graph})) return;
    std::vector<int> inputs;
    for (int parts = 2 + Below(4); parts > 0; --parts) {
      const int stream = streams[Below(static_cast<int>(streams.size()))];
      const int choice = Below(100);
      if (choice < 35 && for_ranks) {
        AddAllReduce(streams, kPatientGroup);
        if (Chance(50)) AddCollective();
      } else if (choice < 55) {
        inputs.push_back(AddPoolBuffer(stream));
      } else if (choice < 90) {
        AddWork(stream);
      } else if (const int other = AnyStream(); std::ranges::count(streams, other) == 0) {
        AddWork(other);
      }
    }
    Add({.kind = Kind::kEnd});
    for (const int input : inputs) {
      if (input != kNone) AddFill(StreamOn(platform_.DeviceOf(input)), input);
    }
    if (Chance(70)) AddReplay(graph);
  }

  void AddReplay(int graph) {
    std::vector<int> streams = model_.StreamsOf(graph);
    for (int& stream : streams) stream = Sibling(stream);
    Add({.kind = Kind::kReplay, .streams = streams, .graph = graph});
  }

  void AddBadCall() {
    Step step = {.kind = Kind::kBadCall, .streams = {AnyStream()}};
    step.mode = Chance(50) ? Mode::kFillPastTheEnd : Mode::kHostWithBadFlags;
    if (Has(Feature::kGroups) && Chance(50)) {
      step.mode = Mode::kLastRankWithBadType;
      step.streams = StreamForEachRank();
    }
    for (const int stream : step.streams) step.buffers.push_back(BufferFor(stream));
    Add(step);
  }

  void AddObservation() {
    const Mode mode = std::array{Mode::kPlain, Mode::kPlain, Mode::kBrief, Mode::kQuery}[Below(4)];
    if (Chance(20)) Add({.kind = Kind::kOpenGates});
    const int choice = Below(100);
    if (choice < 40) {
      Add({.kind = Kind::kAwaitStream, .mode = mode, .streams = {AnyStream()}});
    } else if (choice < 65) {
      Add({.kind = Kind::kAwaitEvent, .mode = mode, .events = {Below(kEvents)}});
    } else if (choice < 72) {
      Add({.kind = Kind::kSynchronizeDevice, .streams = {AnyStream()}});
    } else {
      Add({.kind = Kind::kRead, .buffers = {BufferFor(AnyStream())}});
    }
  }

  void AddAnything() {
    const int choice = Below(100);
    if (choice < 25) {
      AddWork(AnyStream());
    } else if (choice < 30) {
      Add({.kind = Kind::kRecord, .streams = {AnyStream()}, .events = {Below(kEvents)}});
    } else if (choice < 37) {
      Add({.kind = Kind::kWait, .streams = {AnyStream()}, .events = {Below(kEvents)}});
    } else if (choice < 63) {
      AddObservation();
    } else if (choice < 68) {
      if (Has(Feature::kGates)) Add({.kind = Kind::kGate, .streams = {AnyStream()}});
    } else if (choice < 73) {
      if (Has(Feature::kReuse)) AddReuse();
    } else if (choice < 83) {
      if (Has(Feature::kGroups)) AddCollective();
    } else if (choice < 88) {
      if (Has(Feature::kCaptures)) AddCapture();
    } else if (choice < 97) {
      AddReplay(Below(kGraphs));
    } else if (Has(Feature::kBadCalls)) {
      AddBadCall();
    }
  }

  const Platform& platform_;
  std::mt19937_64 random_;
  const Features features_;
  Program program_;
  Model model_;
};

}  // namespace

Features AllFeaturesBut(const std::string& without) {
  Features features;
  std::string names;
  for (const FeatureInfo& info : kFeatures) {
    features.insert(info.feature);
    names.append(" ").append(info.name);
  }
  std::istringstream list(without);
  for (std::string name; std::getline(list, name, ',');) {
    const auto* info = std::ranges::find(kFeatures, name, &FeatureInfo::name);
    if (info == std::end(kFeatures))
      throw std::invalid_argument(name.append(" is none of the features:").append(names));
    features.erase(info->feature);
  }
  return features;
}

Program Generate(const Platform& platform, uint64_t seed, size_t length, const Features& allowed) {
  return Generator(platform, seed, allowed).Write(length);
}

}  // namespace polydev::test::model
