#include "tools/bench/gpu/raw.h"

#include <dlfcn.h>

namespace polydev::bench {

std::map<std::string, MakeRaw>& RawDrivers() {
  static std::map<std::string, MakeRaw> drivers;
  return drivers;
}

void* FindSymbol(std::initializer_list<const char*> sonames, const char* name) {
  for (const char* soname : sonames) {
    void* library = dlopen(soname, RTLD_NOW | RTLD_NOLOAD);
    if (void* symbol = library != nullptr ? dlsym(library, name) : nullptr) return symbol;
  }
  throw Error(POLYDEV_UNAVAILABLE, std::string("the driver lacks ") + name);
}

}  // namespace polydev::bench
