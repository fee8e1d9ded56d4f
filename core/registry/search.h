// Finding plugin files by their names. No file is opened here.
#ifndef POLYDEV_CORE_REGISTRY_SEARCH_H_
#define POLYDEV_CORE_REGISTRY_SEARCH_H_

#include <string>
#include <string_view>
#include <vector>

namespace polydev::core {

struct PluginFile {
  std::string name;  // The <name> in libpolydev_<name>.so, or else the whole file name.
  std::string path;  // Absolute.
  bool well_named;   // The file name has that form, and <name> is a valid type.
  bool beside_core;  // The file is in the core library's own plugin folder.
};

// One entry of the search path, and what was found there, for `polydev doctor`.
struct SearchedPath {
  std::string path;
  std::string outcome;
  bool problem;  // The entry cannot be read, or holds no plugin.
};

struct SearchResult {
  std::vector<SearchedPath> paths;
  std::vector<PluginFile> files;  // In search order. A file reached twice is listed once.
};

// Searches the folders and files in `plugin_path`, which are separated by ':', then `core_folder`.
SearchResult SearchPlugins(std::string_view plugin_path, const std::string& core_folder);

// The path of the core library itself, with links resolved, or "" if it is unknown.
std::string CoreLibraryPath();

}  // namespace polydev::core

#endif  // POLYDEV_CORE_REGISTRY_SEARCH_H_
