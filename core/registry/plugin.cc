#include "core/registry/plugin.h"

#include <dlfcn.h>

#include <boost/dll/shared_library.hpp>

#include "core/base/elf_check.h"
#include "core/base/error.h"
#include "core/base/process.h"
#include "core/base/sized.h"
#include "core/place/place.h"

namespace polydev::core {
namespace {

constexpr const char* kEntryPoint = "polydev_plugin_v1";

template <class... Parts>
[[noreturn]] void Reject(const Parts&... parts) {
  Fail(POLYDEV_UNAVAILABLE, parts...);
}

const polydev_plugin* CallEntryPoint(const std::string& path) {
  if (const auto fault = FindElfFileFault(path)) Reject("the file ", *fault);

  namespace dll = boost::dll;
  // RTLD_NODELETE makes the dlclose in Boost's destructor harmless.
  const auto mode = dll::load_mode::rtld_now | dll::load_mode::rtld_local |
                    static_cast<dll::load_mode::type>(RTLD_NODELETE);
  dll::fs::error_code error;
  const dll::shared_library library(dll::fs::path(path), error, mode);
  if (error) {
    const char* cause = dlerror();  // Boost gives one error code for every cause.
    Reject("the file cannot be loaded: ", cause != nullptr ? cause : error.message());
  }
  PrecedeExitHandlers();
  if (!library.has(kEntryPoint)) Reject("the file does not export the entry point ", kEntryPoint);
  return library.get<decltype(polydev_plugin_v1)>(kEntryPoint)();
}

std::vector<std::string> SplitList(const char* list) {
  std::vector<std::string> entries;
  for (const std::string_view entry : Split(list != nullptr ? list : "", ',')) {
    if (!Trim(entry).empty()) entries.emplace_back(Trim(entry));
  }
  return entries;
}

void CheckIdentity(const polydev_plugin& table, const std::string& name) {
  if (table.name == nullptr) Reject("its table has no name; is its size set?");
  if (table.name != name) {
    Reject("its table is named ", Quote(table.name), ", but its file is named for ", Quote(name));
  }
  if (table.device_class > POLYDEV_CLASS_NONE) {
    Reject("its device class, ", table.device_class, ", is unknown; it may need a newer Polydev");
  }
  if ((table.device_class == POLYDEV_CLASS_HOST) != (name == kHostType)) {
    Reject("the plugin cpu, and no other, has the host's device class");
  }
  if ((table.flags & ~uint32_t{POLYDEV_PLUGIN_SURVIVES_FORK}) != 0) {
    Reject("its flags, ", FormatHex(table.flags), ", are unknown; it may need a newer Polydev");
  }
}

}  // namespace

void RequireMembers(std::string_view what, std::initializer_list<Member> members) {
  std::vector<std::string> missing;
  for (const auto& [name, present] : members) {
    if (!present) missing.emplace_back(name);
  }
  if (!missing.empty()) {
    Reject(what, " lacks the required ", missing.size() == 1 ? "hook " : "hooks ",
           Join(missing, ", "));
  }
}

Plugin LoadPlugin(const PluginFile& file) {
  if (!file.well_named) {
    Reject("a plugin's file is named libpolydev_<name>.so, where <name> is ", kTypeForm,
           ", in lower case, and not gpu");
  }
  const polydev_plugin* theirs = CallEntryPoint(file.path);
  if (theirs == nullptr) Reject(kEntryPoint, " returned NULL");
  const auto table = CopySized<polydev_plugin>(theirs);
  CheckIdentity(table, file.name);
  RequireMembers("its table", {POLYDEV_MEMBER_OF(table, init)});
  if (table.device_class != POLYDEV_CLASS_NONE) {
    RequireMembers(
        "its table",
        {POLYDEV_MEMBER_OF(table, device_describe), POLYDEV_MEMBER_OF(table, device_open),
         POLYDEV_MEMBER_OF(table, device_close), POLYDEV_MEMBER_OF(table, mem_alloc),
         POLYDEV_MEMBER_OF(table, mem_free), POLYDEV_MEMBER_OF(table, copy)});
  }

  Plugin plugin{table, SplitList(table.aliases), SplitList(table.mask_variables)};
  for (std::string& alias : plugin.aliases) {
    alias = Lower(alias);
    if (!IsValidType(alias) || alias == kHostType || alias == kGpuType) {
      Reject("its alias ", Quote(alias), " is reserved or is no valid type");
    }
  }
  return plugin;
}

}  // namespace polydev::core
