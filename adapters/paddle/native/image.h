// A copy on the host of one of the device's tensors, whatever its strides.
#ifndef POLYDEV_ADAPTERS_PADDLE_NATIVE_IMAGE_H_
#define POLYDEV_ADAPTERS_PADDLE_NATIVE_IMAGE_H_

#include "adapter.h"

#include <paddle/phi/capi/include/wrapper_base.h>
#include <memory>

namespace polydev::for_paddle {

using Tensor = phi::capi::DenseTensor;
using Sizes = std::vector<int64_t>;

// An image holds all that lies between the tensor's first element and its last, so that the host
// can address any element. The tensor must not be empty.
template <class T>
class Image {
 public:
  // Reads a tensor, and broadcasts it to `sizes`.
  Image(const Stream& stream, const Tensor& tensor, Sizes sizes) : Image(tensor, std::move(sizes)) {
    Read(stream);
  }

  // An element, by its position in the order of rows.
  T& operator[](int64_t position) {
    if (in_order_) return values_[position];
    int64_t offset = first_;
    for (size_t axis = sizes_.size(); axis-- > 0; position /= sizes_[axis])
      offset += position % sizes_[axis] * steps_[axis];
    return values_[offset];
  }

  // Sets each element of a tensor to `value_at(position)`.
  template <class ValueAt>
  static void Write(const Stream& stream, const Tensor& tensor, const ValueAt& value_at) {
    Image image(tensor, tensor.dims());
    if (!image.in_order_) image.Read(stream);
    for (int64_t i = 0, count = tensor.numel(); i < count; ++i) image[i] = value_at(i);
    stream.Copy(RawPointer(stream.device(), image.start_), image.values_.get(),
                image.length_ * sizeof(T), POLYDEV_COPY_READ_NOW);
  }

 private:
  Image(const Tensor& tensor, Sizes sizes) : sizes_(std::move(sizes)), steps_(sizes_.size()) {
    const Sizes own = tensor.dims();
    const Sizes strides = tensor.strides();
    int64_t count = 1;
    for (size_t back = 1; back <= sizes_.size(); ++back) {
      const size_t axis = sizes_.size() - back;
      const int64_t size = back <= own.size() ? own[own.size() - back] : 1;
      if (size != 1 && size != sizes_[axis])
        throw std::invalid_argument("the tensors' shapes do not match");
      steps_[axis] = size == 1 ? 0 : strides.at(own.size() - back);
      in_order_ = in_order_ && (sizes_[axis] == 1 || steps_[axis] == count);
      count *= sizes_[axis];
      length_ += std::abs(steps_[axis]) * (size - 1);
      first_ += std::max<int64_t>(-steps_[axis], 0) * (size - 1);
    }
    if (tensor.dtype() != phi::capi::CppTypeToPDType<T>::Type())
      throw std::invalid_argument("the tensors' types differ");
    start_ = tensor.data<T>() - first_;
    values_ = std::make_unique_for_overwrite<T[]>(length_);
  }

  void Read(const Stream& stream) {
    Download(stream.get(), values_.get(), RawPointer(stream.device(), start_), length_ * sizeof(T));
  }

  const Sizes sizes_;
  Sizes steps_;  // Negative where an axis is reversed.
  bool in_order_ = true;
  int64_t length_ = 1;
  int64_t first_ = 0;
  const T* start_ = nullptr;
  std::unique_ptr<T[]> values_;
};

}  // namespace polydev::for_paddle

#endif  // POLYDEV_ADAPTERS_PADDLE_NATIVE_IMAGE_H_
