#include "process_group.h"

#include <ATen/ops/full.h>
#include <map>
#include "exchange.h"

namespace polydev::for_torch {
namespace {

using c10d::OpType;
using Work = c10::intrusive_ptr<c10d::Work>;

const at::Tensor& Only(const Tensors& tensors) {
  TORCH_CHECK_VALUE(tensors.size() == 1, "expected one tensor, not ", tensors.size());
  return tensors[0];
}

int64_t Elements(const Tensors& tensors) {
  int64_t count = 0;
  for (const at::Tensor& tensor : tensors) count += tensor.numel();
  return count;
}

// PyTorch's collectives, each translated into exchanges on a channel.
//
// The collectives on host tensors share one channel, and those on device tensors another. Each
// direction between two ranks has a channel too, so that sends and receives may start in any order.
// All but the first open at their first use. Malformed arguments are refused before a channel sees
// the call, so they leave the process group as it was.
class ProcessGroup final : public c10d::Backend {
 public:
  explicit ProcessGroup(const Members& members)
      : Backend(members.rank, members.size),
        members_(members),
        host_(Channel::Open({members, c10::kCPU, {}})) {
    host_->WaitUntilMet();
    init();
  }
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  ~ProcessGroup() override { Close(); }

  // NOLINTNEXTLINE(readability-const-return-type): so it is declared.
  const std::string getBackendName() const override { return "polydev"; }
  // The other ranks count on this rank's part in the collectives that it has started.
  void shutdown() override {
    Close();
    host_->WaitUntilIdle();
    if (const std::shared_ptr<Channel> device = OpenedDeviceChannel()) device->WaitUntilIdle();
  }
  void abort() override {
    const std::lock_guard guard(mutex_);
    ForEachChannel(&Channel::Abort);
    ended_ = true;
  }

  Work allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return Start(
        OpType::ALLREDUCE, options,
        {{POLYDEV_ALL_REDUCE, tensors, tensors, Only(tensors).numel(), ReductionOf(options)}});
  }
  Work allreduce_coalesced(Tensors& tensors,
                           const c10d::AllreduceCoalescedOptions& options) override {
    return Start(OpType::ALLREDUCE_COALESCED, options,
                 {{POLYDEV_ALL_REDUCE, tensors, tensors, Elements(tensors), ReductionOf(options)}});
  }
  Work reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    const int root = Rank(options.rootRank);
    return Start(OpType::REDUCE, options,
                 {{POLYDEV_REDUCE, At(root, tensors), tensors, Only(tensors).numel(),
                   ReductionOf(options), root}},
                 tensors);
  }
  Work broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    return Start(OpType::BROADCAST, options,
                 {Broadcast(Only(tensors), Only(tensors), Rank(options.rootRank))});
  }

  Work allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                 const c10d::AllgatherOptions& options) override {
    const Tensors& parts = PerRank(outputs.at(0));
    if (IsEven(parts))
      return Start(OpType::ALLGATHER, options, {Gather(POLYDEV_ALL_GATHER, parts, Only(inputs))});
    std::vector<Exchange> each;
    each.reserve(size_);
    for (int rank = 0; rank < size_; ++rank)
      each.push_back(Broadcast(parts[rank], Only(inputs), rank));
    return Start(OpType::ALLGATHER, options, std::move(each));
  }
  Work _allgather_base(at::Tensor& output, at::Tensor& input,
                       const c10d::AllgatherOptions& options) override {
    return Start(OpType::_ALLGATHER_BASE, options, {Gather(POLYDEV_ALL_GATHER, {output}, input)});
  }
  Work allgather_coalesced(std::vector<Tensors>& outputs, Tensors& inputs,
                           const c10d::AllgatherOptions& options) override {
    std::vector<Exchange> each;
    each.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      Tensors parts;
      for (const Tensors& of_rank : outputs) parts.push_back(of_rank.at(i));
      each.push_back(Gather(POLYDEV_ALL_GATHER, PerRank(parts), inputs[i]));
    }
    return Start(OpType::ALLGATHER_COALESCED, options, std::move(each));
  }
  Work allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                       const c10d::AllgatherOptions& options) override {
    std::vector<Exchange> each;
    each.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      each.push_back(Gather(POLYDEV_ALL_GATHER, {outputs.at(i)}, inputs[i]));
    return Start(OpType::COALESCED, options, std::move(each));
  }
  Work gather(std::vector<Tensors>& outputs, Tensors& inputs,
              const c10d::GatherOptions& options) override {
    const int root = Rank(options.rootRank);
    Exchange exchange =
        Gather(POLYDEV_GATHER, root == rank_ ? PerRank(outputs.at(0)) : Tensors(), Only(inputs));
    exchange.peer = root;
    return Start(OpType::GATHER, options, {std::move(exchange)});
  }
  Work scatter(Tensors& outputs, std::vector<Tensors>& inputs,
               const c10d::ScatterOptions& options) override {
    const int root = Rank(options.rootRank);
    const int64_t count = Only(outputs).numel();
    const Tensors parts = root == rank_ ? Split(PerRank(inputs.at(0)), count) : Tensors();
    return Start(OpType::SCATTER, options,
                 {{POLYDEV_SCATTER, outputs, parts, count, POLYDEV_REDUCTION_SUM, root}});
  }

  Work reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                      const c10d::ReduceScatterOptions& options) override {
    const Tensors& parts = PerRank(inputs.at(0));
    if (IsEven(parts))
      return Start(OpType::REDUCE_SCATTER, options, {ReduceScatter(Only(outputs), parts, options)});
    RequireElements(Only(outputs), parts[rank_].numel());
    std::vector<Exchange> each;
    each.reserve(size_);
    for (int rank = 0; rank < size_; ++rank)
      each.push_back({POLYDEV_REDUCE,
                      At(rank, outputs),
                      {parts[rank]},
                      parts[rank].numel(),
                      ReductionOf(options),
                      rank});
    return Start(OpType::REDUCE_SCATTER, options, std::move(each));
  }
  Work _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                            const c10d::ReduceScatterOptions& options) override {
    return Start(OpType::_REDUCE_SCATTER_BASE, options, {ReduceScatter(output, {input}, options)});
  }
  Work reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                       const c10d::ReduceScatterOptions& options) override {
    std::vector<Exchange> each;
    each.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      each.push_back(ReduceScatter(outputs.at(i), {inputs[i]}, options));
    return Start(OpType::COALESCED, options, std::move(each));
  }

  Work alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<int64_t>& output_rows,
                     std::vector<int64_t>& input_rows,
                     const c10d::AllToAllOptions& options) override {
    return Start(OpType::ALLTOALL_BASE, options,
                 {{POLYDEV_ALL_TO_ALL,
                   {output},
                   {input},
                   0,
                   POLYDEV_REDUCTION_SUM,
                   0,
                   Counts(input, input_rows),
                   Counts(output, output_rows)}});
  }
  Work alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) override {
    Exchange exchange = {POLYDEV_ALL_TO_ALL, PerRank(outputs), PerRank(inputs), 0};
    for (const at::Tensor& tensor : inputs) exchange.sent.push_back(tensor.numel());
    for (const at::Tensor& tensor : outputs) exchange.received.push_back(tensor.numel());
    return Start(OpType::ALLTOALL, options, {std::move(exchange)});
  }

  // A barrier ends only after the earlier collectives, on the device too.
  Work barrier(const c10d::BarrierOptions& options) override {
    const std::shared_ptr<Channel> device = OpenedDeviceChannel();
    const polydev_pointer nothing = polydev_at_host(nullptr);
    return host_->Start(
        {OpType::BARRIER,
         c10::kCPU,
         {},
         options.asyncOp,
         device ? device->LastUnfinished() : nullptr},
        [&](Plan& plan) {
          plan.AddCollective({Collective(POLYDEV_BARRIER, nothing, nothing, 0, POLYDEV_UINT8)});
        });
  }

  // In the group of a pair, the sender is rank 0.
  Work send(Tensors& tensors, int peer, int tag) override {
    return Transfer(OpType::SEND,
                    {POLYDEV_SEND, {}, tensors, Only(tensors).numel(), POLYDEV_REDUCTION_SUM, 1},
                    rank_, Rank(peer), tag);
  }
  Work recv(Tensors& tensors, int peer, int tag) override {
    return Transfer(OpType::RECV,
                    {POLYDEV_RECEIVE, tensors, {}, Only(tensors).numel(), POLYDEV_REDUCTION_SUM, 0},
                    Rank(peer), rank_, tag);
  }

 private:
  template <class Given>
  static uint32_t ReductionOf(const Given& options) {
    return Exchange::ReductionOf(options.reduceOp);
  }

  static bool IsEven(const Tensors& parts) {
    return std::ranges::all_of(
        parts, [&](const at::Tensor& part) { return part.numel() == parts[0].numel(); });
  }
  static void RequireElements(const at::Tensor& tensor, int64_t count) {
    TORCH_CHECK_VALUE(tensor.numel() == count, "expected a tensor of ", count, " elements, not of ",
                      tensor.numel());
  }

  int Rank(int64_t rank) const {
    TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "there is no rank ", rank, " among ", size_);
    return static_cast<int>(rank);
  }
  Tensors At(int rank, const Tensors& tensors) const { return rank == rank_ ? tensors : Tensors(); }
  Tensors PerRank(const Tensors& parts) const {
    TORCH_CHECK_VALUE(std::ssize(parts) == size_, "expected a tensor for each of ", size_,
                      " ranks, not ", parts.size());
    return parts;
  }
  // One tensor, or one for each rank, with `count` elements for each rank.
  Tensors Split(const Tensors& parts, int64_t count) const {
    for (const at::Tensor& part : parts)
      RequireElements(part, parts.size() == 1 ? count * size_ : count);
    return parts;
  }

  std::vector<uint64_t> Counts(const at::Tensor& tensor, std::vector<int64_t> rows) const {
    const int64_t length = tensor.size(0);
    if (rows.empty()) rows.assign(size_, length / size_);
    TORCH_CHECK_VALUE(std::ssize(rows) == size_ && std::ranges::min(rows) >= 0 &&
                          std::ranges::max(rows) <= length && c10::sum_integers(rows) == length,
                      length, " rows cannot be split as ", c10::IntArrayRef(rows), " among ", size_,
                      " ranks");
    std::vector<uint64_t> counts(rows.begin(), rows.end());
    for (uint64_t& count : counts) count *= tensor.numel() / std::max<int64_t>(length, 1);
    return counts;
  }

  Exchange Broadcast(const at::Tensor& output, const at::Tensor& input, int root) const {
    if (root == rank_) RequireElements(output, input.numel());
    return {POLYDEV_BROADCAST,     {output}, At(root, {input}), output.numel(),
            POLYDEV_REDUCTION_SUM, root};
  }
  Exchange Gather(uint32_t kind, const Tensors& outputs, const at::Tensor& input) const {
    return {kind, Split(outputs, input.numel()), {input}, input.numel()};
  }
  Exchange ReduceScatter(const at::Tensor& output, const Tensors& inputs,
                         const c10d::ReduceScatterOptions& options) const {
    return {POLYDEV_REDUCE_SCATTER,
            {output},
            Split(inputs, output.numel()),
            output.numel(),
            ReductionOf(options)};
  }

  template <class Given>
  Work Start(OpType type, const Given& options, std::vector<Exchange> each, Tensors results = {}) {
    TORCH_CHECK_VALUE(!each.empty(), "expected a tensor");
    const c10::Device device = each[0].Check();
    const bool has_results = !results.empty();
    for (const Exchange& exchange : each) {
      TORCH_CHECK_VALUE(exchange.Check() == device, "a collective got tensors on several devices");
      if (!has_results)
        results.insert(results.end(), exchange.outputs.begin(), exchange.outputs.end());
    }
    Channel& channel = ChannelFor(device);
    return channel.Start({type, device, std::move(results), options.asyncOp, {}}, [&](Plan& plan) {
      for (const Exchange& exchange : each) exchange.AddTo(plan, channel.device());
    });
  }

  // A message is its tag and then its data, and passes through the host's memory.
  Work Transfer(OpType type, const Exchange& exchange, int from, int to, int32_t tag) {
    TORCH_CHECK_VALUE(from != to, "a rank cannot send to itself");
    const c10::Device device = exchange.Check();
    return ChannelFor(from, to).Start({type, device, exchange.outputs, true, {}}, [&](Plan& plan) {
      const at::Tensor header = at::full({1}, tag, at::kInt);
      Exchange{exchange.kind,      At(to, {header}), At(from, {header}), 1,
               exchange.reduction, exchange.peer}
          .AddTo(plan, c10::kCPU);
      if (rank_ == to) {
        plan.AddHostFunction([header, tag, from] {
          const int32_t sent = *header.const_data_ptr<int32_t>();
          TORCH_CHECK(sent == tag, "rank ", from, " sent the tag ", sent, ", not ", tag,
                      "; messages must be received in the order they were sent");
        });
      }
      exchange.AddTo(plan, c10::kCPU);
    });
  }

  Channel& ChannelFor(c10::Device device) {
    if (device.is_cpu()) return *host_;
    const std::lock_guard guard(mutex_);
    return OpenOnce(device_, {members_, device, {}});
  }
  Channel& ChannelFor(int from, int to) {
    const std::lock_guard guard(mutex_);
    return OpenOnce(pairs_[{from, to}], {members_, c10::kCPU, Meeting::Pair{from, to}});
  }
  Channel& OpenOnce(std::shared_ptr<Channel>& channel, Meeting meeting) const {
    TORCH_CHECK(!ended_, "the process group has been aborted or destroyed");
    if (!channel) channel = Channel::Open(std::move(meeting));
    return *channel;
  }
  std::shared_ptr<Channel> OpenedDeviceChannel() {
    const std::lock_guard guard(mutex_);
    return device_;
  }

  void Close() {
    const std::lock_guard guard(mutex_);
    ForEachChannel(&Channel::Close);
    ended_ = true;
  }
  void ForEachChannel(void (Channel::*act)()) {
    std::invoke(act, host_);
    if (device_) std::invoke(act, device_);
    for (const auto& [ranks, channel] : pairs_) {
      if (channel) std::invoke(act, channel);
    }
  }

  const Members members_;
  const std::shared_ptr<Channel> host_;
  std::mutex mutex_;  // Guards the members below. Lock order: this, then a channel's.
  std::shared_ptr<Channel> device_;
  std::map<std::pair<int, int>, std::shared_ptr<Channel>> pairs_;
  bool ended_ = false;
};

}  // namespace

c10::intrusive_ptr<c10d::Backend> MakeProcessGroup(const Members& members) {
  return c10::make_intrusive<ProcessGroup>(members);
}

}  // namespace polydev::for_torch
