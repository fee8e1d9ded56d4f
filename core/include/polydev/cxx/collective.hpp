// Groups and their collectives.
#ifndef POLYDEV_CXX_COLLECTIVE_HPP_
#define POLYDEV_CXX_COLLECTIVE_HPP_

#include <polydev/cxx/stream.hpp>
#include <string>
#include <vector>

namespace polydev {
inline namespace POLYDEV_CXX_RELEASE {

// One operation. Set its further members after making it.
struct Collective : polydev_collective {
  Collective(uint32_t its_kind, Pointer its_output, Pointer its_input, uint64_t its_count,
             uint32_t its_type)
      : polydev_collective(Sized<polydev_collective>()) {
    kind = its_kind;
    output = its_output;
    input = its_input;
    count = its_count;
    type = its_type;
  }

  Collective With(uint32_t its_reduction) const {
    Collective changed = *this;
    changed.reduction = its_reduction;
    return changed;
  }
  // Sets the root or the peer.
  Collective At(uint32_t global_rank) const {
    Collective changed = *this;
    changed.peer = global_rank;
    return changed;
  }
};

// Starts operations whose groups are set, and returns their tasks.
inline std::vector<Event> StartTogether(const std::vector<Collective>& operations,
                                        uint32_t flags = 0) {
  std::vector<polydev_event*> raw(operations.size());
  std::vector<Event> tasks(operations.size());
  Check(Api().collectives_run(operations.data(), static_cast<uint32_t>(operations.size()), flags,
                              raw.data()));
  for (size_t i = 0; i < raw.size(); ++i) tasks[i] = Event::Adopt(raw[i]);
  return tasks;
}

class Group : public detail::Handle<Group, polydev_group, &polydev_api::group_retain,
                                    &polydev_api::group_release> {
 public:
  // The launcher's whole job.
  static Group World(Device device = {}) {
    auto desc = Sized<polydev_group_desc>();
    desc.device = device.get();
    return Create(desc);
  }
  static Group Create(const polydev_group_desc& desc) { return Make(Api().group_create, &desc); }

  // A rank for each of the places, in this process.
  static std::vector<Group> Local(const std::string& places) {
    std::vector<polydev_group*> raw(POLYDEV_MAX_RANKS);
    std::vector<Group> groups(raw.size());
    uint32_t count = 0;
    Check(Api().group_create_local(detail::CString(places), 0, raw.data(), POLYDEV_MAX_RANKS,
                                   &count));
    for (uint32_t i = 0; i < count; ++i) groups[i] = Adopt(raw[i]);
    groups.resize(count);
    return groups;
  }

  // Only these global ranks call it.
  Group Subgroup(const std::vector<uint32_t>& ranks) const {
    auto desc = Sized<polydev_group_desc>();
    desc.parent = get();
    desc.ranks = ranks.data();
    desc.rank_count = static_cast<uint32_t>(ranks.size());
    return Create(desc);
  }

  polydev_group_info info() const {
    auto info = Sized<polydev_group_info>();
    Check(Api().group_describe(get(), &info));
    return info;
  }
  uint32_t rank() const { return info().rank; }
  uint32_t size() const { return info().rank_count; }
  Device device() const { return Device(info().device); }
  void Abort() const { Check(Api().group_abort(get())); }

  // The operation as this group's, behind the stream's earlier work.
  Collective Bind(Collective operation, const Stream& stream = {}) const {
    operation.group = get();
    operation.stream = stream.get();
    return operation;
  }

  // Returns its task.
  Event Start(const Collective& operation, const Stream& stream = {}, uint32_t flags = 0) const {
    return StartTogether({Bind(operation, stream)}, flags).at(0);
  }

  // Returns when it has ended.
  void Run(const Collective& operation, const Stream& stream = {}) const {
    const Collective bound = Bind(operation, stream);
    Check(Api().collectives_run(&bound, 1, POLYDEV_RUN_BLOCKING, nullptr));
  }
  void Barrier() const {
    Run({POLYDEV_BARRIER, polydev_at_host(nullptr), polydev_at_host(nullptr), 0, POLYDEV_UINT8});
  }
};

}  // namespace POLYDEV_CXX_RELEASE
}  // namespace polydev

#endif  // POLYDEV_CXX_COLLECTIVE_HPP_
