#include "python/bindings/module.h"

#include <dlfcn.h>
#include <filesystem>

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_core, module) {
  using namespace polydev::python;
  nb::set_leak_warnings(false);  // A thread may well hold an object at exit.
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&BindDevices), &self);
  const auto library =
      std::filesystem::absolute(self.dli_fname).parent_path() / "lib" / POLYDEV_LIBRARY_NAME;
  polydev::Api(library.c_str());
  TranslateErrors();
  module.doc() = "The bindings of Polydev's C API.";
  for (const auto bind :
       {BindDevices, BindStreams, BindMemory, BindTensors, BindKernels, BindGraphs, BindGroups})
    bind(module);
}
