// Opening a plugin file and checking its table. No driver is started.
#ifndef POLYDEV_CORE_REGISTRY_PLUGIN_H_
#define POLYDEV_CORE_REGISTRY_PLUGIN_H_

#include <polydev/plugin.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/registry/search.h"

namespace polydev::core {

struct Plugin {
  polydev_plugin table;  // Members that the plugin's header lacks are zero.
  std::vector<std::string> aliases;
  std::vector<std::string> mask_variables;  // Those that its driver reads itself.
};

// Throws the reason if the file is no usable plugin. A file that was opened is never closed.
Plugin LoadPlugin(const PluginFile& file);

// A table's member by name, and whether the plugin filled it.
using Member = std::pair<const char*, bool>;
#define POLYDEV_MEMBER_OF(table, member) ::polydev::core::Member(#member, (table).member != nullptr)

// Throws "<what> lacks ..." unless all are filled.
void RequireMembers(std::string_view what, std::initializer_list<Member> members);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_REGISTRY_PLUGIN_H_
