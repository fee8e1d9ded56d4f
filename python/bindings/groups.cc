// Groups, and starting their operations.

#include <nanobind/stl/tuple.h>
#include <algorithm>
#include "python/bindings/tensor.h"

namespace polydev::python {
namespace {

using Counts = std::vector<uint64_t>;
// The kind, the output, the input, the count, the reduction and the peer.
using Operation = std::tuple<uint32_t, std::optional<Tensor>, std::optional<Tensor>, uint64_t,
                             uint32_t, uint32_t>;

// A host tensor in a device's group has a current stream of its own. This puts the work that is
// queued on one stream after that of such tensors, and their later work after its end.
class TensorStreams {
 public:
  explicit TensorStreams(const Stream& stream) : stream_(stream) {}

  void Add(const Tensor& tensor) {
    Stream own = tensor.stream();
    if (own == stream_ || std::ranges::find(others_, own) != others_.end()) return;
    // A capture cannot wait for work outside it.
    stream_.capturing() ? void(own.Synchronize(WaitLimit())) : stream_.Wait(own);
    others_.push_back(std::move(own));
  }
  void Follow(const Event& end) const {
    for (const Stream& other : others_) other.Wait(end);
  }

 private:
  const Stream& stream_;
  std::vector<Stream> others_;
};

PlacedEvent Start(const Group& group, const std::vector<Operation>& given, uint32_t flags,
                  const Counts& sent, const Counts& received) {
  if (given.empty() || sent.size() != received.size() ||
      (!sent.empty() && sent.size() != group.size()))
    Refuse("expected an operation, and a split size for each rank");
  return Unlocked([&] {
    const Stream stream = Stream::Current(group.device());
    TensorStreams streams(stream);
    std::vector<const Tensor*> tensors;
    const auto at = [&](const std::optional<Tensor>& tensor) {
      if (!tensor) return polydev_at_host(nullptr);
      streams.Add(*tensor);
      tensors.push_back(&*tensor);
      return tensor->buffer().At(0);
    };
    std::vector<Collective> operations;
    for (const auto& [kind, output, input, count, reduction, peer] : given) {
      const uint32_t type = output ? output->type().code : input ? input->type().code : 0;
      operations.push_back(group.Bind(
          Collective(kind, at(output), at(input), count, type).With(reduction).At(peer), stream));
    }
    operations[0].send_counts = sent.empty() ? nullptr : sent.data();
    operations[0].receive_counts = sent.empty() ? nullptr : received.data();
    const Event end = StartTogether(operations, flags)[0];
    streams.Follow(end);
    // Otherwise the operation has ended, or the caller waits for its task.
    if (flags == POLYDEV_RUN_ON_STREAM || stream.capturing()) {
      for (const Tensor* tensor : tensors) tensor->AfterUse(stream);
    }
    return PlacedEvent{end, group.device()};
  });
}

// Queues copies, each from its second tensor to its first, on the device's current stream. Unlike
// Tensor.copy_ it never waits, so that a collective on lists of tensors can be asynchronous.
void QueueCopies(const Place& place, const std::vector<std::tuple<Tensor, Tensor>>& copies,
                 bool caller_has_task) {
  Unlocked([&] {
    const Stream stream = Stream::Current(place.device);
    if (stream.capturing()) {
      for (const auto& [to, from] : copies) to.CopyFrom(from);
      return;
    }
    TensorStreams streams(stream);
    for (const auto& [to, from] : copies) {
      streams.Add(to);
      streams.Add(from);
      stream.Copy(to.buffer(), from.buffer(), to.bytes());
    }
    streams.Follow(stream.Record());
    if (caller_has_task) return;
    for (const auto& [to, from] : copies) {
      to.AfterUse(stream);
      from.AfterUse(stream);
    }
  });
}

}  // namespace

void BindGroups(nb::module_& module) {
  nb::class_<Group>(module, "Group")
      .def_static("world", [] { return Unlocked([] { return Group::World(); }); })
      .def("subgroup",
           [](const Group& self, const std::vector<uint32_t>& ranks) {
             return Unlocked([&] { return self.Subgroup(ranks); });
           })
      .def_prop_ro("place", [](const Group& self) { return Place{self.device()}; })
      .def_prop_ro("engine", [](const Group& self) { return self.info().engine; })
      .def("start", Start)
      .def("abort", [](const Group& self) { Unlocked([&] { self.Abort(); }); });
  module.def("queue_copies", QueueCopies);
  nb::class_<polydev_job_info>(module, "Job", "What the launcher says of this process.")
      .def_ro("rank", &polydev_job_info::rank)
      .def_ro("world_size", &polydev_job_info::rank_count);
  module.def("job", [] {
    auto info = Sized<polydev_job_info>();
    Check(Api().job_describe(&info));
    return info;
  });
}

}  // namespace polydev::python
