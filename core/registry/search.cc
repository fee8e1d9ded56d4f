#include "core/registry/search.h"

#include <dlfcn.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <filesystem>

#include "core/base/text.h"
#include "core/place/place.h"

namespace polydev::core {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "libpolydev_";
constexpr std::string_view kSuffix = ".so";

char core_library_path[PATH_MAX];

// At load time, since the library's name may be relative and the host may change directory.
[[gnu::constructor]] void LocateCore() {
  Dl_info info{};
  if (dladdr(core_library_path, &info) == 0 ||
      realpath(info.dli_fname, core_library_path) == nullptr) {
    core_library_path[0] = '\0';
  }
}

bool LooksLikePlugin(const fs::path& path) {
  const std::string file = path.filename();
  return file.starts_with(kPrefix) && file.ends_with(kSuffix);
}

void AddFile(const fs::path& path, bool beside_core, SearchResult& result) {
  PluginFile file{
      .name = path.filename(), .path = path, .well_named = false, .beside_core = beside_core};
  if (LooksLikePlugin(path)) {
    const std::string name =
        file.name.substr(kPrefix.size(), file.name.size() - kPrefix.size() - kSuffix.size());
    file.well_named = IsValidType(name) && name == Lower(name) && name != kGpuType;
    if (file.well_named) file.name = name;
  }
  for (PluginFile& earlier : result.files) {
    std::error_code ignored;
    if (earlier.name == file.name &&
        (earlier.path == file.path || fs::equivalent(earlier.path, path, ignored))) {
      earlier.beside_core |= beside_core;
      return;
    }
  }
  result.files.push_back(std::move(file));
}

void SearchPath(std::string_view entry, bool beside_core, SearchResult& result) {
  std::error_code error;
  const fs::path path = fs::absolute(entry, error);
  const fs::file_status status = error ? fs::file_status() : fs::status(path, error);
  std::vector<fs::path> found;
  if (fs::is_directory(status)) {
    for (fs::directory_iterator it(path, error); !error && it != fs::directory_iterator();
         it.increment(error)) {
      if (LooksLikePlugin(it->path())) found.push_back(it->path());
    }
    std::ranges::sort(found);
  } else if (!error) {
    found.push_back(path);
  }
  for (const fs::path& file : found) AddFile(file, beside_core, result);
  result.paths.push_back({
      .path = path.empty() ? std::string(entry) : path.string(),
      .outcome = error ? "cannot be read: " + error.message() : Count(found.size(), "plugin file"),
      .problem = error || found.empty(),
  });
}

}  // namespace

SearchResult SearchPlugins(std::string_view plugin_path, const std::string& core_folder) {
  SearchResult result;
  for (const std::string_view entry : Split(plugin_path, ':')) {
    if (!entry.empty()) SearchPath(entry, false, result);
  }
  if (!core_folder.empty()) SearchPath(core_folder, true, result);
  return result;
}

std::string CoreLibraryPath() { return core_library_path; }

}  // namespace polydev::core
