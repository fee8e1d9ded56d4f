#include "tools/launch/rank.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <cstring>
#include <iostream>
#include <map>
#include <random>
#include <sstream>

namespace polydev::launch {
namespace {

// The launchers of several nodes must agree on the name without talking to each other.
std::string JobName(const Options& options) {
  if (const char* given = std::getenv("POLYDEV_JOB"); given != nullptr && *given != '\0')
    return given;
  return options.nodes > 1
             ? "nodes"
             : std::to_string(getpid()) + "-" + std::to_string(std::random_device()());
}

bool HasControllingTerminal() {
  const int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  return terminal >= 0 && close(terminal) == 0;
}

// Gives each rank one entry of the list in FLAGS_selected_<type>s, as Paddle's launcher does.
std::map<std::string, std::string> DealtDevices(uint32_t local_rank) {
  std::map<std::string, std::string> dealt;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::istringstream text(*entry);
    std::string name;
    if (!std::getline(text, name, '=') || !name.starts_with("FLAGS_selected_")) continue;
    std::vector<std::string> items;
    for (std::string item; std::getline(text, item, ',');) items.push_back(item);
    if (!items.empty()) dealt[name] = items[local_rank % items.size()];
  }
  return dealt;
}

// Each rank gets an equal share of the cores that this process may use.
void Bind(uint32_t local_rank, uint32_t ranks) {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) != 0) FailSystem("cannot read the cores");
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  const size_t each = std::max<size_t>(cores.size() / ranks, 1);
  CPU_ZERO(&set);
  for (size_t i = 0; i < each; ++i) CPU_SET(cores[(local_rank * each + i) % cores.size()], &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0) FailSystem("cannot bind to a core");
}

}  // namespace

RankStarter::RankStarter(const Options& options, const sigset_t& mask)
    : options_(options),
      mask_(mask),
      job_(JobName(options)),
      at_terminal_(HasControllingTerminal()),
      parent_(getpid()) {
  // With --label this process holds two descriptors for each rank.
  getrlimit(RLIMIT_NOFILE, &files_);
  const rlimit most = {files_.rlim_max, files_.rlim_max};
  setrlimit(RLIMIT_NOFILE, &most);
}

uint32_t RankStarter::RankOf(uint32_t local_rank) const {
  return options_.node_rank * options_.ranks + local_rank;
}

pid_t RankStarter::Start(uint32_t local_rank, const std::array<File, 2>& output) {
  const pid_t process = fork();
  if (process < 0) FailSystem("cannot start a rank");
  if (process != 0) return process;
  try {
    BecomeRank(local_rank, output);
  } catch (const std::exception& error) {
    std::cerr << std::string("polydev: ") + error.what() + "\n";
    _exit(1);
  }
}

void RankStarter::SetVariables(uint32_t local_rank) const {
  std::map<std::string, std::string> variables = DealtDevices(local_rank);
  variables.insert({{"POLYDEV_RANK", std::to_string(RankOf(local_rank))},
                    {"POLYDEV_WORLD_SIZE", std::to_string(options_.nodes * options_.ranks)},
                    {"POLYDEV_LOCAL_RANK", std::to_string(local_rank)},
                    {"POLYDEV_LOCAL_SIZE", std::to_string(options_.ranks)},
                    {"POLYDEV_JOB", job_},
                    {"POLYDEV_MASTER", options_.master}});
  if (!options_.device.empty()) variables["POLYDEV_DEVICE"] = options_.device;
  for (const auto& [name, value] : variables)
    value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
  // Python's buffer may cut a line anywhere, and would then keep the rest until it is full again.
  if (options_.label) setenv("PYTHONUNBUFFERED", "1", 0);
}

void RankStarter::BecomeRank(uint32_t local_rank, const std::array<File, 2>& output) {
  if (!at_terminal_) setsid();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  gate_[1] = {};
  for (char byte = 0; read(gate_[0].get(), &byte, 1) < 0 && errno == EINTR;) {
  }
  if (getppid() != parent_) _exit(1);

  if (output[0]) dup2(output[0].get(), STDOUT_FILENO);
  if (output[1]) dup2(output[1].get(), STDERR_FILENO);
  if (RankOf(local_rank) != 0)
    dup2(File(open("/dev/null", O_RDONLY), "cannot open /dev/null").get(), STDIN_FILENO);
  SetVariables(local_rank);
  if (options_.bind) Bind(local_rank, options_.ranks);
  setrlimit(RLIMIT_NOFILE, &files_);
  sigprocmask(SIG_SETMASK, &mask_, nullptr);

  std::vector<std::string> words = options_.command;
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  execvp(argv[0], argv.data());
  const int error = errno;
  std::cerr << "polydev: cannot run '" + words[0] + "': " + std::strerror(error) + "\n";
  _exit(error == ENOENT ? 127 : 126);
}

}  // namespace polydev::launch
