// Typed, contiguous memory. Work on it goes to the current stream of its device which, for pinned
// memory, is the one that pinned it.
#ifndef POLYDEV_PYTHON_BINDINGS_TENSOR_H_
#define POLYDEV_PYTHON_BINDINGS_TENSOR_H_

#include <vector>
#include "python/bindings/module.h"
#include "python/bindings/types.h"

namespace polydev::python {

using Shape = std::vector<size_t>;

class Tensor {
 public:
  Tensor() = default;
  Tensor(Buffer buffer, const Type& type, Shape shape);

  // These three, and the operations, may wait.
  static Tensor Empty(const Type& type, Shape shape, Device device);
  Tensor To(Device device) const;
  Tensor Pin() const;

  void Fill(const Element& element) const;
  void CopyFrom(const Tensor& source) const;

  const Buffer& buffer() const { return buffer_; }
  const Type& type() const { return *type_; }
  const Shape& shape() const { return shape_; }
  uint64_t bytes() const { return info_.bytes; }
  uint64_t count() const { return info_.bytes / type_->width; }
  uint64_t address() const { return info_.address; }
  bool pinned() const { return (info_.flags & POLYDEV_BUFFER_PINNED) != 0; }
  Device place() const { return pinned() ? Host() : Device(info_.device); }
  Stream stream() const { return Stream::Current(Device(info_.device)); }

  static Device Host();

 private:
  // Goes last, so that an array which only this has kept goes with it.
  struct Sweeper {
    Sweeper() = default;
    Sweeper(const Sweeper&) = default;
    Sweeper& operator=(const Sweeper&) = default;
    ~Sweeper() { DropReleased(); }
  };

  Sweeper sweeper_;
  Buffer buffer_;
  polydev_buffer_info info_{};
  const Type* type_ = nullptr;
  Shape shape_;
};

// Throws if it passes 2^63.
uint64_t BytesOf(const Type& type, const Shape& shape);
std::string Describe(const Shape& shape);

void BindDlpack(nb::module_& module, nb::class_<Tensor>& tensor);

}  // namespace polydev::python

#endif  // POLYDEV_PYTHON_BINDINGS_TENSOR_H_
