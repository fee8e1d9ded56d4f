// Groups, and starting their operations.

#include <nanobind/stl/tuple.h>
#include "python/bindings/tensor.h"

namespace polydev::python {
namespace {

using Counts = std::vector<uint64_t>;
// The kind, the output, the input, the count, the reduction and the peer.
using Operation = std::tuple<uint32_t, std::optional<Tensor>, std::optional<Tensor>, uint64_t,
                             uint32_t, uint32_t>;

PlacedEvent Start(const Group& group, const std::vector<Operation>& given, uint32_t flags,
                  const Counts& sent, const Counts& received) {
  if (given.empty() || sent.size() != received.size() ||
      (!sent.empty() && sent.size() != group.size()))
    Refuse("expected an operation, and a split size for each rank");
  return Unlocked([&] {
    const Stream stream = Stream::Current(group.device());
    std::vector<Collective> operations;
    std::vector<Stream> others;
    for (const auto& [kind, output, input, count, reduction, peer] : given) {
      const auto at = [&](const std::optional<Tensor>& tensor) {
        // The host's tensor in a device's group has a stream of its own.
        if (tensor && tensor->stream() != stream) {
          others.push_back(tensor->stream());
          others.back().Synchronize();
        }
        return tensor ? tensor->buffer().At(0) : polydev_at_host(nullptr);
      };
      const uint32_t type = output ? output->type().code : input ? input->type().code : 0;
      operations.push_back(group.Bind(
          Collective(kind, at(output), at(input), count, type).With(reduction).At(peer), stream));
    }
    operations[0].send_counts = sent.empty() ? nullptr : sent.data();
    operations[0].receive_counts = sent.empty() ? nullptr : received.data();
    const Event end = StartTogether(operations, flags)[0];
    for (const Stream& other : others) other.Wait(end);
    return PlacedEvent{end, group.device()};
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
      .def("start", Start);
  module.def(
      "job",
      [] {
        auto info = Sized<polydev_job_info>();
        Check(Api().job_describe(&info));
        return std::tuple(info.rank, info.rank_count);
      },
      "This process's rank and the size of its world.");
}

}  // namespace polydev::python
