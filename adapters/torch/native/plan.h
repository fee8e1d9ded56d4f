// The steps of one call of the process group.
#ifndef POLYDEV_ADAPTERS_TORCH_NATIVE_PLAN_H_
#define POLYDEV_ADAPTERS_TORCH_NATIVE_PLAN_H_

#include <variant>
#include "adapter.h"

namespace polydev::for_torch {

// A call's collectives, with the copies that pack their inputs and unpack their outputs.
//
// Building a plan allocates all the memory that the call needs, and queues nothing. Queueing it
// puts every step on one stream, so the copies keep their order with the group's other calls, and
// the caller waits for nothing. The plan holds its tensors, and must outlive the work that it
// queued.
class Plan {
 public:
  struct CollectiveStep {
    Collective operation;  // Its pointers are set when it is queued.
    at::Tensor output;     // Each side is contiguous, or undefined on a rank that lacks it.
    at::Tensor input;
    std::vector<uint64_t> sent;  // With `received`, for an uneven all-to-all.
    std::vector<uint64_t> received;

    Collective Bound() const;
  };

  // Copies between tensors of one shape and type, of any layouts and devices.
  void AddCopy(const at::Tensor& to, const at::Tensor& from);
  void AddCollective(CollectiveStep step) { steps_.emplace_back(std::move(step)); }
  // `function` may throw, and may not call Polydev.
  void AddHostFunction(std::function<void()> function);

  // Returns events that all succeed only if the plan has. The last one is the plan's end.
  std::vector<Event> Queue(const Group& group, const Stream& stream);
  // Runs a plan of the host's tensors on this thread, which spares two switches of thread.
  void Run(const Group& group, const Stream& stream);

  // What a queued host function threw, if any did. Ask only once the plan's work has ended.
  std::exception_ptr thrown() const;

 private:
  // From the first element to the last, between two tensors of one layout.
  struct SpanCopy {
    at::Tensor to;
    at::Tensor from;
  };
  struct HostStep {
    std::function<void()> function;
    std::exception_ptr thrown;

    static polydev_status Call(void* step);
  };

  std::vector<std::variant<SpanCopy, HostStep, CollectiveStep>> steps_;
};

// Whether a tensor's memory is just its values, in the order of rows.
inline bool IsPlain(const at::Tensor& tensor) {
  return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

}  // namespace polydev::for_torch

#endif  // POLYDEV_ADAPTERS_TORCH_NATIVE_PLAN_H_
