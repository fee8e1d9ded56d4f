// The kernels that cannot fall back. Paddle calls these by name, to clear and add up gradients and
// to read and write views, and would fail or run the CPU's kernel on the device's memory.

#include "image.h"

#include <paddle/phi/common/scalar.h>

namespace polydev::for_paddle {
namespace {

using Context = phi::capi::DeviceContext;

Stream StreamIn(PD_DeviceContext* context) {
  return Stream::Share(static_cast<polydev_stream*>(Context(context).stream()));
}

// The kernels as dynamic mode calls them, with one argument for each input, attribute and output.
template <class T>
struct Kernels {
  static void Fill(PD_DeviceContext* context, PD_Tensor* /*input*/, const phi::Scalar* value,
                   PD_Tensor* output) {
    Tensor tensor(output);
    const T* address = Context(context).Alloc<T>(&tensor);
    const Stream stream = StreamIn(context);
    if (tensor.numel() != 0)
      stream.Fill(RawPointer(stream.device(), address), tensor.numel() * sizeof(T), value->to<T>());
  }

  static void Full(PD_DeviceContext* context, PD_IntArray* shape, const phi::Scalar* value,
                   phi::DataType /*type*/, PD_Tensor* output) {
    Tensor(output).Resize(phi::capi::IntArray(shape).GetData());
    Fill(context, output, value, output);
  }

  static void Contiguous(PD_DeviceContext* context, PD_Tensor* input, PD_Tensor* output) {
    Tensor tensor(output);
    tensor.Resize(Tensor(input).dims());
    tensor.set_offset(0);
    Context(context).Alloc<T>(&tensor);
    CopyElements(context, input, tensor);
  }

  static void StridedCopy(PD_DeviceContext* context, PD_Tensor* input, const Sizes& sizes,
                          const Sizes& strides, int64_t offset, PD_Tensor* output) {
    Tensor tensor(output);
    if (tensor.dims() != sizes) tensor.Resize(sizes);
    tensor.set_strides(strides);
    tensor.set_offset(offset);
    CopyElements(context, input, tensor);
  }

  static void Add(PD_DeviceContext* context, PD_Tensor* left, PD_Tensor* right, PD_Tensor* output) {
    Tensor tensor(output);
    const int64_t count = tensor.numel();
    if (count == 0) return void(Context(context).Alloc<T>(&tensor));
    Image<T> a(StreamIn(context), Tensor(left), tensor.dims());
    Image<T> b(StreamIn(context), Tensor(right), tensor.dims());
    if (output != left) Context(context).Alloc<T>(&tensor);
    Image<T>::Write(StreamIn(context), tensor, [&](int64_t i) { return a[i] + b[i]; });
  }

  static void CopyElements(PD_DeviceContext* context, PD_Tensor* input, const Tensor& output) {
    if (output.numel() == 0) return;
    Image<T> source(StreamIn(context), Tensor(input), output.dims());
    Image<T>::Write(StreamIn(context), output, [&](int64_t i) { return source[i]; });
  }
};

const phi::Scalar* ScalarAt(PD_KernelContext* call, size_t index) {
  return reinterpret_cast<phi::Scalar*>(PD_KernelContextScalarAttrAt(call, index));
}

// Static mode passes the arguments in one object. That mode has no views.
template <class T>
struct StaticKernels {
  static void Fill(PD_KernelContext* call) {
    Kernels<T>::Fill(PD_KernelContextGetDeviceContext(call), nullptr, ScalarAt(call, 0),
                     PD_KernelContextOutputAt(call, 0));
  }
  static void Full(PD_KernelContext* call) {
    Kernels<T>::Full(PD_KernelContextGetDeviceContext(call),
                     PD_KernelContextIntArrayAttrAt(call, 0), ScalarAt(call, 1), {},
                     PD_KernelContextOutputAt(call, 0));
  }
  static void Add(PD_KernelContext* call) {
    Kernels<T>::Add(PD_KernelContextGetDeviceContext(call), PD_KernelContextInputAt(call, 0),
                    PD_KernelContextInputAt(call, 1), PD_KernelContextOutputAt(call, 0));
  }
};

void RefuseStaticMode(PD_KernelContext* /*call*/) {
  throw std::runtime_error("views work only in Paddle's dynamic mode");
}

template <class Kernel>
void Register(const char* name, PD_DataType type, size_t inputs,
              std::vector<PD_KernelArgumentType> attributes, Kernel* kernel,
              void (*in_static_mode)(PD_KernelContext*) = RefuseStaticMode) {
  std::array tensors = {PD_ARG_TYPE_TENSOR, PD_ARG_TYPE_TENSOR};
  PD_RegisterPhiKernel(
      name, polydev_paddle_type, type, ALL_LAYOUT, inputs, tensors.data(), attributes.size(),
      attributes.data(), 1, tensors.data(), [](const PD_KernelKey*, PD_Kernel*) {}, in_static_mode,
      reinterpret_cast<void*>(kernel));
}

template <class T>
void RegisterFor() {
  const PD_DataType type = phi::capi::CppTypeToPDType<T>::Type();
  Register("fill", type, 1, {PD_ARG_TYPE_SCALAR}, Kernels<T>::Fill, StaticKernels<T>::Fill);
  Register("full", type, 0, {PD_ARG_TYPE_INT_ARRAY, PD_ARG_TYPE_SCALAR, PD_ARG_TYPE_DATA_TYPE},
           Kernels<T>::Full, StaticKernels<T>::Full);
  if constexpr (!std::is_integral_v<T>)
    Register("add", type, 2, {}, Kernels<T>::Add, StaticKernels<T>::Add);
  Register("contiguous", type, 1, {}, Kernels<T>::Contiguous);
  Register("strided_copy", type, 1,
           {PD_ARG_TYPE_LIST_INT64, PD_ARG_TYPE_LIST_INT64, PD_ARG_TYPE_INT64},
           Kernels<T>::StridedCopy);
}

template <class... Types>
void RegisterForEach() {
  (RegisterFor<Types>(), ...);
}

}  // namespace

void RegisterKernels() {
  RegisterForEach<bool, uint8_t, int8_t, int16_t, int32_t, int64_t, phi::float16, phi::bfloat16,
                  float, double, phi::complex64, phi::complex128>();
}

}  // namespace polydev::for_paddle
