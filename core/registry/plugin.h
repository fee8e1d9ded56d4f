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

// A plugin file that has been opened and has passed the checks.
struct Plugin {
  polydev_plugin table;                     // A copy. Members that an older plugin lacks are zero.
  std::vector<std::string> aliases;         // Other types by which a place may name the backend.
  std::vector<std::string> mask_variables;  // Device masks that the driver applies itself.
};

// Throws the reason if the file is no usable plugin. A file that was opened is never unloaded, even
// if it is rejected: it may have started threads or registered exit handlers.
Plugin LoadPlugin(const PluginFile& file);

// The name of a table's member, and whether the plugin has filled that member.
using Member = std::pair<const char*, bool>;
#define POLYDEV_MEMBER_OF(table, member) ::polydev::core::Member(#member, (table).member != nullptr)

// Throws "<what> lacks the required hooks ..." unless all `members` are filled.
void RequireMembers(std::string_view what, std::initializer_list<Member> members);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_REGISTRY_PLUGIN_H_
