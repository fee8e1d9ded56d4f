// Finding plugin files. Nothing here opens one.
#ifndef POLYDEV_CORE_REGISTRY_SEARCH_H_
#define POLYDEV_CORE_REGISTRY_SEARCH_H_

#include <string>
#include <string_view>
#include <vector>

namespace polydev::core {

struct PluginFile {
  std::string name;  // The <name> of libpolydev_<name>.so; the whole file name if it has another.
  std::string path;  // Absolute.
  bool well_named;
  bool beside_core;
};

struct SearchedPath {
  std::string path;
  std::string outcome;
  bool problem;
};

struct SearchResult {
  std::vector<SearchedPath> paths;
  std::vector<PluginFile> files;  // In search order. One that is reached twice is listed once.
};

// `plugin_path` holds folders and files, separated by ':'. `core_folder` comes last.
SearchResult SearchPlugins(std::string_view plugin_path, const std::string& core_folder);

// The real path of the core library itself, or "" if it is unknown.
std::string CoreLibraryPath();

}  // namespace polydev::core

#endif  // POLYDEV_CORE_REGISTRY_SEARCH_H_
