// Sharing memory with other libraries.

#include <nanobind/stl/pair.h>
#include <map>
#include "python/bindings/tensor.h"

namespace polydev::python {
namespace {

constexpr int kHost = 1;
constexpr int kExtension = 12;

std::pair<int, int> DlpackDevice(Device place) {
  const std::map<std::string, int> codes = {
      {"cpu", kHost}, {"cuda", 2}, {"rocm", 10}, {"level_zero", 14}};
  const polydev_device_properties device = place.properties();
  return {codes.contains(device.backend) ? codes.at(device.backend) : kExtension, device.index};
}

nb::object Export(const Tensor& self, nb::handle stream, nb::handle max_version,
                  const std::optional<std::pair<int, int>>& device, std::optional<bool> copy) {
  const bool to_host = device && *device != DlpackDevice(self.place());
  if (to_host && (device->first != kHost || copy == false))
    throw nb::buffer_error(
        ("the tensor is on " + self.place().name() + ", and can only be copied to the host")
            .c_str());
  const Tensor shared = Unlocked([&, wait = !stream.equal(nb::int_(-1))] {
    Tensor tensor =
        to_host || copy == true ? self.To(to_host ? Tensor::Host() : self.place()) : self;
    // The host's wait also orders any stream that the consumer names. -1 asks for no order.
    if (wait) tensor.stream().Synchronize(WaitLimit());
    tensor.Share();
    return tensor;
  });
  const auto [code, index] = DlpackDevice(shared.place());
  const nb::ndarray<nb::array_api> array(
      reinterpret_cast<void*>(shared.address()), shared.shape().size(), shared.shape().data(),
      nb::cast(shared), nullptr, shared.type().dlpack(), code, index);
  return nb::cast(array).attr("__dlpack__")("max_version"_a = max_version);
}

struct HeldArray : Held {
  nb::ndarray<> array;
};

Device DeviceOf(const nb::ndarray<>& array) {
  const std::map<int, const char*> backends = {{2, "cuda"}, {10, "rocm"}, {14, "level_zero"}};
  const int code = array.device_type();
  if (code == kHost || code == 3 || code == 11) return Tensor::Host();  // The last two are pinned.
  if (!backends.contains(code))
    Refuse("DLPack's device type " + std::to_string(code) +
           " does not say which backend it is; give `place`");
  return Device(backends.at(code), array.device_id());
}

// `dtype` overrides the array's type by one of the same width, which its library cannot export.
Tensor Import(nb::handle source, const DeviceLike& place, nb::handle dtype) {
  auto held = std::make_unique<HeldArray>();
  if (!nb::try_cast(source, held->array, false) || !held->array.is_valid())
    throw nb::type_error(
        "expected a writable array with __dlpack__, or its unused capsule; to_tensor copies any "
        "other");
  const nb::ndarray<>& array = held->array;
  const Type& type = dtype.is_none() ? TypeOf(array.dtype()) : TypeOf(dtype);
  if (type.width != array.itemsize()) Refuse("the array's elements have another width");
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const uint64_t bytes = BytesOf(type, shape);
  const auto address = reinterpret_cast<uint64_t>(array.data());
  for (size_t axis = shape.size(), stride = 1; axis-- > 0 && bytes != 0; stride *= shape[axis]) {
    if (shape[axis] != 1 && array.stride(axis) != static_cast<int64_t>(stride))
      Refuse("only a contiguous array can be shared; to_tensor copies any other");
  }
  if (address % type.width != 0 && bytes != 0)
    Refuse("only an aligned array can be shared; to_tensor copies any other");
  const Device device =
      place && array.device_type() == kExtension ? Resolve(place) : DeviceOf(array);
  if (array.device_type() == kExtension &&
      DlpackDevice(device) != std::pair(kExtension, array.device_id()))
    Refuse("the array is on a plugin's device " + std::to_string(array.device_id()) + ", not on " +
           device.name());
  if (place && Resolve(place) != device) Refuse("the array is on " + device.name());
  Tensor tensor(
      Buffer::Wrap(device, address, bytes, Held::Release, static_cast<Held*>(held.release())), type,
      shape);
  tensor.Share();  // No work has used it yet, so this does not wait.
  return tensor;
}

}  // namespace

void BindDlpack(nb::module_& module, nb::class_<Tensor>& tensor) {
  const auto none = nb::none();
  tensor.def("__dlpack_device__", [](const Tensor& self) { return DlpackDevice(self.place()); })
      .def("__dlpack__", Export, nb::kw_only(), "stream"_a = none, "max_version"_a = none,
           "dl_device"_a = none, "copy"_a = none,
           "Waits for the tensor's queued work, and shares the memory.");
  module.def("import_dlpack", Import, "source"_a, "place"_a.none(), "dtype"_a = none);
}

}  // namespace polydev::python
