#include "process_group.h"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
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

// Collectives share one lane. Each direction between two ranks has another, so that sends and
// receives may start in any order.
class ProcessGroup final : public c10d::Backend {
 public:
  explicit ProcessGroup(const Lane::Members& members)
      : Backend(members.rank, members.size),
        members_(members),
        lane_(std::make_shared<Lane>(members)) {
    lane_->GroupFor(c10::kCPU);
    init();
  }
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  ~ProcessGroup() override { ForEachLane(&Lane::Close); }

  // NOLINTNEXTLINE(readability-const-return-type): so it is declared.
  const std::string getBackendName() const override { return "polydev"; }
  void shutdown() override {
    lane_->Drain();  // The other ranks count on this one's part in what it has started.
    ForEachLane(&Lane::Close);
  }
  void abort() override { ForEachLane(&Lane::Abort); }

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

  Work barrier(const c10d::BarrierOptions& options) override {
    return lane_->Submit(
        {OpType::BARRIER, c10::kCPU, {}, [](Lane& lane) { lane.GroupFor(c10::kCPU).Barrier(); }},
        options.asyncOp);
  }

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
    auto run = [device, each = std::move(each)](Lane& lane) {
      for (const Exchange& exchange : each) exchange.Run(lane.GroupFor(device));
    };
    return lane_->Submit({type, device, std::move(results), std::move(run)}, options.asyncOp);
  }

  // In a pair's group the sender is rank 0. The tag goes first.
  Work Transfer(OpType type, const Exchange& exchange, int from, int to, int32_t tag) {
    TORCH_CHECK_VALUE(from != to, "a rank cannot send to itself");
    auto run = [exchange, tag, from](Lane& lane) {
      const Group& pair = lane.GroupFor(c10::kCPU);
      int32_t sent = tag;
      pair.Run(Collective(exchange.kind, &sent, &sent, 1, POLYDEV_INT32).At(exchange.peer));
      if (sent != tag) pair.Abort();
      TORCH_CHECK(sent == tag, "rank ", from, " sent the tag ", sent, ", not ", tag,
                  "; messages must be received in the order they were sent");
      exchange.Run(pair);
    };
    const Lane::Job job = {type, exchange.Check(), exchange.outputs, std::move(run)};
    return PairLane(from, to)->Submit(job, true);
  }

  std::shared_ptr<Lane> PairLane(int from, int to) {
    const std::lock_guard guard(mutex_);
    std::shared_ptr<Lane>& lane = pairs_[{from, to}];
    if (!lane) {
      auto store = c10::make_intrusive<c10d::PrefixStore>(c10::str(from, ">", to), members_.store);
      lane = std::make_shared<Lane>(
          Lane::Members{std::move(store), from == rank_ ? 0 : 1, 2, members_.timeout});
    }
    return lane;
  }

  void ForEachLane(void (Lane::*act)()) {
    const std::lock_guard guard(mutex_);
    std::invoke(act, lane_);
    for (const auto& [ranks, lane] : pairs_) std::invoke(act, lane);
  }

  const Lane::Members members_;
  const std::shared_ptr<Lane> lane_;
  std::mutex mutex_;
  std::map<std::pair<int, int>, std::shared_ptr<Lane>> pairs_;
};

}  // namespace

c10::intrusive_ptr<c10d::Backend> MakeProcessGroup(const Lane::Members& members) {
  return c10::make_intrusive<ProcessGroup>(members);
}

}  // namespace polydev::for_torch
