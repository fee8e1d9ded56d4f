// Modules and kernels.
#include <polydev/host_kernel.h>
#include <algorithm>
#include <cstring>
#include <sstream>

#include "tools/conform/cases.h"
#include "tools/conform/streams.h"

namespace polydev::conform {
namespace {

std::vector<std::string> Formats(const Unit& unit) {
  NEED(unit, kernel);
  std::vector<std::string> formats;
  std::istringstream list(unit.kernel.formats);
  for (std::string format; std::getline(list >> std::ws, format, ',');) formats.push_back(format);
  Expect(!formats.empty(), "`formats` names at least one", "it is empty");
  return formats;
}

// out[i] = in[i] + step + the grid's threads in all. Fails if `step` is 0.
polydev_status AddStep(const polydev_grid* grid, const polydev_host_arg* args, uint32_t count) {
  Expect(count == 4 && args[0].size == args[1].size && args[2].size == 1 && args[3].size == 0,
         "the four arguments and their sizes as given", "others");
  uint32_t step = *static_cast<const uint8_t*>(args[2].data);
  if (step == 0) return POLYDEV_FAILED;
  step += grid->blocks[0] * grid->blocks[1] * grid->blocks[2] * grid->threads[0] *
          grid->threads[1] * grid->threads[2];
  const std::span in(static_cast<const uint8_t*>(args[1].data), args[1].size);
  std::ranges::transform(in, static_cast<uint8_t*>(args[0].data),
                         [&](uint8_t byte) { return static_cast<uint8_t>(byte + step); });
  return POLYDEV_OK;
}

constexpr polydev_grid kGrid = {{2, 3, 1}, {5, 1, 7}, 0};
constexpr uint8_t kThreads = 210;

struct Loaded {
  explicit Loaded(const Unit& unit) {
    if (std::ranges::count(Formats(unit), POLYDEV_FORMAT_HOST_FUNCTIONS) == 0)
      Skip("the kernel format " POLYDEV_FORMAT_HOST_FUNCTIONS);
    std::string name = "add_step";
    polydev_host_kernel_entry image = {name.c_str(), AddStep};
    const polydev_plugin_module_desc desc = {.size = sizeof desc,
                                             .format = POLYDEV_FORMAT_HOST_FUNCTIONS,
                                             .image = &image,
                                             .image_size = sizeof image};
    MUST(unit.kernel, module_load, unit.handle, &desc, &module);
    explicit_bzero(&image, sizeof image);
    explicit_bzero(name.data(), name.size());
    MUST(unit.kernel, kernel_find, unit.handle, module, "add_step", &kernel);
  }

  // Everything that it passes is wiped when the hook returns.
  polydev_status Launch(const Unit& unit, StreamHandle stream, polydev_address out,
                        polydev_address in, uint64_t size, uint8_t step) const {
    polydev_grid grid = kGrid;
    polydev_plugin_arg args[] = {{.kind = POLYDEV_ARG_WRITE, .size = size, .address = out},
                                 {.kind = POLYDEV_ARG_READ, .size = size, .address = in},
                                 {.kind = POLYDEV_ARG_VALUE, .size = 1, .value = &step},
                                 {.kind = POLYDEV_ARG_READ}};
    const polydev_status status =
        TRY(unit.kernel, launch, unit.handle, stream, kernel, &grid, &args[0], 4, 0);
    explicit_bzero(&step, sizeof step);
    explicit_bzero(&grid, sizeof grid);
    explicit_bzero(args, sizeof args);
    return status;
  }

  polydev_plugin_module* module = nullptr;
  polydev_plugin_kernel* kernel = nullptr;
};

void Launch(Subject& subject) {
  const Unit& unit = subject.unit();
  const Loaded loaded(unit);
  for (StreamHandle stream : EachKindOfStream(unit)) {
    Bytes model = subject.RandomBytes(3000);
    const polydev_address memory = unit.Place(model);
    Delay(unit, stream);
    unit.Move(memory + 1001, memory + 1, 999, stream);
    RequireOk("launch", loaded.Launch(unit, stream, memory + 2001, memory + 1001, 999, 5));
    Finish(unit, stream);
    for (size_t i = 1; i < 1000; ++i)
      model[2000 + i] = static_cast<uint8_t>((model[1000 + i] = model[i]) + 5 + kThreads);
    ExpectBytes(unit.Read(memory, model.size()), model,
                "after a kernel read what a copy before it wrote");
  }
  MUST(unit.kernel, module_unload, unit.handle, loaded.module);
}

void Failure(Subject& subject) {
  const Unit& unit = subject.unit();
  const Loaded loaded(unit);
  const polydev_address memory = unit.Allocate(2);
  for (StreamHandle stream : EachKindOfStream(unit)) {
    polydev_status status = loaded.Launch(unit, stream, memory, memory + 1, 1, 0);
    if (status == POLYDEV_OK && stream != nullptr) status = WaitFor(unit, Record(unit, stream));
    Expect(status != POLYDEV_OK, "an error from the hook or from the stream", "success");
  }
}

void UnknownName(Subject& subject) {
  const Unit& unit = subject.unit();
  polydev_plugin_kernel* kernel = nullptr;
  const polydev_status status =
      TRY(unit.kernel, kernel_find, unit.handle, Loaded(unit).module, "add", &kernel);
  Expect(status == POLYDEV_UNAVAILABLE, "POLYDEV_UNAVAILABLE", "it returned " + Explain(status));
}

void BadImage(Subject& subject) {
  const Unit& unit = subject.unit();
  const std::string_view junk = "}{ This is no module, in any format. }{";
  for (const std::string& format : Formats(unit)) {
    const polydev_plugin_module_desc desc = {.size = sizeof desc,
                                             .format = format.c_str(),
                                             .image = junk.data(),
                                             .image_size = junk.size()};
    polydev_plugin_module* module = nullptr;
    const polydev_status status = TRY(unit.kernel, module_load, unit.handle, &desc, &module);
    Expect(status == POLYDEV_INVALID_ARGUMENT, "POLYDEV_INVALID_ARGUMENT for junk as " + format,
           "it returned " + Explain(status));
  }
}

constexpr Case kCases[] = {
    {"kernel.launch", "launch",
     "A kernel runs in stream order, with its arguments as they were at the call.", Launch},
    {"kernel.failure", "launch", "A kernel's failure is reported.", Failure},
    {"kernel.unknown_name", "kernel_find", "An unknown name is unavailable.", UnknownName},
    {"kernel.bad_image", "module_load", "A bad image is an invalid argument.", BadImage},
};

}  // namespace

std::span<const Case> KernelCases() { return kCases; }

}  // namespace polydev::conform
