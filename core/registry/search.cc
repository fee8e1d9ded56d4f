#include "core/registry/search.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "core/base/text.h"
#include "core/place/place.h"

namespace polydev::core {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "libpolydev_";
constexpr std::string_view kSuffix = ".so";

char core_library_path[PATH_MAX];

// Runs when the library loads: its path may be relative, and the host may change directory later.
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

// Equal for two paths that lead to one file. A broken link has only its path to go by.
std::string IdentityOf(const fs::path& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 ? Concat(status.st_dev, ":", status.st_ino)
                                          : path.string();
}

// Each listed file's position in SearchResult::files, by its name and identity.
using Positions = std::map<std::pair<std::string, std::string>, size_t>;

void AddFile(const fs::path& path, bool beside_core, SearchResult& result, Positions& positions) {
  PluginFile file{
      .name = path.filename(), .path = path, .well_named = false, .beside_core = beside_core};
  if (LooksLikePlugin(path)) {
    const std::string name =
        file.name.substr(kPrefix.size(), file.name.size() - kPrefix.size() - kSuffix.size());
    file.well_named = IsValidType(name) && name == Lower(name) && name != kGpuType;
    if (file.well_named) file.name = name;
  }
  const auto [entry, is_new] =
      positions.try_emplace({file.name, IdentityOf(path)}, result.files.size());
  if (is_new) {
    result.files.push_back(std::move(file));
  } else {
    result.files[entry->second].beside_core |= beside_core;
  }
}

void SearchPath(std::string_view entry, bool beside_core, SearchResult& result,
                Positions& positions) {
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
  for (const fs::path& file : found) AddFile(file, beside_core, result, positions);
  result.paths.push_back({
      .path = path.empty() ? std::string(entry) : path.string(),
      .outcome = error ? "cannot be read: " + error.message() : Count(found.size(), "plugin file"),
      .problem = error || found.empty(),
  });
}

}  // namespace

SearchResult SearchPlugins(std::string_view plugin_path, const std::string& core_folder) {
  SearchResult result;
  Positions positions;
  for (const std::string_view entry : Split(plugin_path, ':')) {
    if (!entry.empty()) SearchPath(entry, false, result, positions);
  }
  if (!core_folder.empty()) SearchPath(core_folder, true, result, positions);
  return result;
}

std::string CoreLibraryPath() { return core_library_path; }

}  // namespace polydev::core
