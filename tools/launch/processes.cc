#include "tools/launch/processes.h"

#include <unistd.h>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

namespace polydev::launch {
namespace {

namespace fs = std::filesystem;

// Returns every process on the host, under the id of its parent.
std::multimap<pid_t, Process> ProcessesByParent() {
  std::multimap<pid_t, Process> by_parent;
  std::error_code error;
  // The ids in another PID namespace's /proc would name the wrong processes.
  if (fs::read_symlink("/proc/self", error) != std::to_string(getpid())) return by_parent;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc", error)) {
    const std::string name = entry.path().filename();
    if (name.find_first_not_of("0123456789") != std::string::npos) continue;
    std::ifstream file(entry.path() / "stat");
    std::string text;
    if (!std::getline(file, text, '\0')) continue;  // The process has just ended.
    // proc(5) numbers the fields. The second is the program's name, which may hold any character.
    std::istringstream fields(text.substr(text.rfind(')') + 1));
    Process process = {.id = std::stoi(name)};
    char state = 0;
    pid_t parent = 0;
    fields >> state >> parent >> process.group;
    std::string skipped;
    for (int field = 6; field < 33; ++field) fields >> skipped;
    process.stopped = state == 'T';
    if (fields >> process.ignored_signals) by_parent.emplace(parent, process);
  }
  return by_parent;
}

}  // namespace

std::vector<Process> Descendants(const std::set<pid_t>& except) {
  std::multimap<pid_t, Process> by_parent = ProcessesByParent();
  std::vector<Process> found;
  const auto add_children = [&](pid_t parent) {
    while (const auto child = by_parent.extract(parent)) {
      if (!except.contains(child.mapped().id)) found.push_back(child.mapped());
    }
  };
  add_children(getpid());
  for (size_t next = 0; next < found.size();) add_children(found[next++].id);
  return found;
}

void SignalEach(const std::vector<Process>& processes, int signal, pid_t shared_group) {
  std::set<pid_t> groups;
  for (const Process& process : processes) {
    // To kill(), the groups 0 and 1 mean this process's group and every process.
    if (process.group == shared_group || process.group <= 1) {
      kill(process.id, signal);
    } else if (groups.insert(process.group).second) {
      kill(-process.group, signal);
    }
  }
}

}  // namespace polydev::launch
