// Kernels in a device's own formats, from the installed samples.

#include <algorithm>
#include <cstring>
#include "tools/conform/cases.h"
#include "tools/conform/streams.h"
#include "tools/sample/sample.h"

namespace polydev::conform {
namespace {

// Calls `check` with the sample in each format for which there is one.
template <class Check>
void ForEachSample(const Unit& unit, const Check& check) {
  NEED(unit, kernel);
  auto images = sample::Find(unit.kernel.formats, unit.info.architecture);
  if (images.empty()) Skip("a sample module in one of its formats");
  for (auto& [format, bytes] : images) {
    const polydev_plugin_module_desc desc = {.size = sizeof desc,
                                             .format = format.c_str(),
                                             .image = bytes.data(),
                                             .image_size = bytes.size()};
    polydev_plugin_module* module = nullptr;
    MUST(unit.kernel, module_load, unit.handle, &desc, &module);
    explicit_bzero(bytes.data(), bytes.size());
    check(module, " of the " + format + " sample");
    MUST(unit.kernel, module_unload, unit.handle, module);
  }
}

polydev_plugin_kernel* Find(const Unit& unit, polydev_plugin_module* module, const char* name) {
  polydev_plugin_kernel* kernel = nullptr;
  MUST(unit.kernel, kernel_find, unit.handle, module, name, &kernel);
  return kernel;
}

void Scramble(const Unit& unit, StreamHandle stream, polydev_plugin_kernel* kernel,
              polydev_address address, uint64_t size, uint8_t key) {
  const polydev_grid grid = {{7, 1, 1}, {64, 1, 1}, 0};
  polydev_plugin_arg args[] = {{.kind = POLYDEV_ARG_READ_WRITE, .size = size, .address = address},
                               {.kind = POLYDEV_ARG_VALUE, .size = sizeof key, .value = &key},
                               {.kind = POLYDEV_ARG_VALUE, .size = sizeof size, .value = &size}};
  MUST(unit.kernel, launch, unit.handle, stream, kernel, &grid, &args[0], 3, 0);
  explicit_bzero(args, sizeof args);
  explicit_bzero(&key, sizeof key);
}

void Order(Subject& subject) {
  const Unit& unit = subject.unit();
  ForEachSample(unit, [&](polydev_plugin_module* module, const std::string& of) {
    polydev_plugin_kernel* kernel = Find(unit, module, "scramble");
    for (StreamHandle stream : EachKindOfStream(unit)) {
      Bytes model = subject.RandomBytes(3000);
      const polydev_address memory = unit.Place(model);
      Delay(unit, stream);
      unit.Move(memory + 1001, memory + 1, 999, stream);
      Scramble(unit, stream, kernel, memory + 1001, 999, 5);
      Scramble(unit, stream, kernel, memory + 1001, 500, 9);
      unit.Move(memory + 2001, memory + 1001, 999, stream);
      Finish(unit, stream);
      for (size_t i = 1; i < 1000; ++i)
        model[2000 + i] = model[1000 + i] = static_cast<uint8_t>(model[i] + (i <= 500 ? 14 : 5));
      ExpectBytes(unit.Read(memory, model.size()), model,
                  "after a copy, two kernels" + of + ", and a copy");
    }
  });
}

void Shape(Subject& subject) {
  const Unit& unit = subject.unit();
  ForEachSample(unit, [&](polydev_plugin_module* module, const std::string& of) {
    const polydev_grid grid = {{5, 3, 2}, {8, 4, 2}, 0};
    const std::span shape(reinterpret_cast<const uint8_t*>(&grid),
                          offsetof(polydev_grid, shared_bytes));
    const polydev_plugin_arg arg = {
        .kind = POLYDEV_ARG_WRITE, .size = shape.size(), .address = unit.Place(Opposite(shape))};
    MUST(unit.kernel, launch, unit.handle, nullptr, Find(unit, module, "grid_shape"), &grid, &arg,
         1, 0);
    ExpectBytes(unit.Read(arg.address, arg.size), shape, "in the grid that a kernel" + of + " saw");
  });
}

void UnknownName(Subject& subject) {
  const Unit& unit = subject.unit();
  ForEachSample(unit, [&](polydev_plugin_module* module, const std::string& /*of*/) {
    polydev_plugin_kernel* kernel = nullptr;
    const polydev_status status =
        TRY(unit.kernel, kernel_find, unit.handle, module, "scram", &kernel);
    Expect(status == POLYDEV_UNAVAILABLE, "POLYDEV_UNAVAILABLE", "it returned " + Explain(status));
  });
}

constexpr Case kCases[] = {
    {"device_kernel.order", "launch",
     "A kernel runs in stream order, with its arguments as they were at the call.", Order},
    {"device_kernel.grid", "launch", "A kernel sees its grid in all three dimensions.", Shape},
    {"device_kernel.unknown_name", "kernel_find", "An unknown name is unavailable.", UnknownName},
};

}  // namespace

std::span<const Case> DeviceKernelCases() { return kCases; }

}  // namespace polydev::conform
