#include "tools/launch/rank.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <map>
#include <sstream>
#include <system_error>
#include <utility>

namespace polydev::launch {
namespace {

[[noreturn]] void FailSystem(const char* what) {
  throw std::system_error(errno, std::generic_category(), what);
}

// A list of devices in FLAGS_selected_<type>s is dealt out, as Paddle's launcher does.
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

[[noreturn]] void Become(const Options& options, uint32_t local_rank, const std::string& job) {
  const uint32_t rank = options.node_rank * options.ranks + local_rank;
  std::map<std::string, std::string> variables = DealtDevices(local_rank);
  variables.insert({{"POLYDEV_RANK", std::to_string(rank)},
                    {"POLYDEV_WORLD_SIZE", std::to_string(options.nodes * options.ranks)},
                    {"POLYDEV_LOCAL_RANK", std::to_string(local_rank)},
                    {"POLYDEV_LOCAL_SIZE", std::to_string(options.ranks)},
                    {"POLYDEV_JOB", job},
                    {"POLYDEV_MASTER", options.master}});
  if (!options.device.empty()) variables["POLYDEV_DEVICE"] = options.device;
  for (const auto& [name, value] : variables)
    value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
  if (options.bind) Bind(local_rank, options.ranks);
  if (rank != 0 && std::freopen("/dev/null", "r", stdin) == nullptr)
    FailSystem("cannot open /dev/null");
  std::vector<std::string> words = options.command;
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  execvp(argv[0], argv.data());
  const int error = errno;
  std::cerr << "polydev: cannot run '" + words[0] + "': " + std::strerror(error) + "\n";
  _exit(error == ENOENT ? 127 : 126);
}

}  // namespace

int Relay::Open(int to, std::string label) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) FailSystem("cannot make a pipe");
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  from_ = ends[0];
  to_ = to;
  label_ = std::move(label);
  return ends[1];
}

void Relay::Write(size_t size) {
  std::string line = label_ + pending_.substr(0, size);
  pending_.erase(0, size);
  if (!line.ends_with('\n')) line += '\n';
  for (std::string_view left = line; !left.empty();) {
    const ssize_t count = write(to_, left.data(), left.size());
    if (count < 0 && errno == EPIPE) kill(getpid(), SIGPIPE);  // It is passed on to the ranks.
    if (count < 0) return;
    left.remove_prefix(count);
  }
}

void Relay::Pump() {
  if (from_ < 0) return;
  std::array<char, 65536> bytes{};
  const ssize_t count = read(from_, bytes.data(), bytes.size());
  if (count == 0) Close();
  if (count <= 0) return;
  pending_.append(bytes.data(), count);
  for (size_t end = 0; (end = pending_.find('\n')) != std::string::npos;) Write(end + 1);
  if (pending_.size() >= bytes.size()) Write(pending_.size());
}

void Relay::Close() {
  if (!pending_.empty()) Write(pending_.size());
  if (from_ >= 0) close(std::exchange(from_, -1));
}

Rank::Rank(const Options& options, uint32_t local_rank, const std::string& job,
           const sigset_t& mask)
    : number_(options.node_rank * options.ranks + local_rank) {
  std::array<int, 2> ends = {STDOUT_FILENO, STDERR_FILENO};
  for (size_t i = 0; options.label && i < 2; ++i)
    ends.at(i) = relays_.at(i).Open(ends.at(i), "[" + std::to_string(number_) + "] ");
  // Closing it tells that the child has a session, which signals can be sent to.
  std::array<int, 2> ready{};
  if (pipe2(ready.data(), O_CLOEXEC) != 0) FailSystem("cannot make a pipe");
  const pid_t parent = getpid();
  process_ = fork();
  if (process_ < 0) FailSystem("cannot start a rank");
  if (process_ == 0) {
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    sigprocmask(SIG_SETMASK, &mask, nullptr);
    dup2(ends[0], STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    try {
      Become(options, local_rank, job);
    } catch (const std::exception& error) {
      std::cerr << "polydev: " << error.what() << '\n';
      _exit(1);
    }
  }
  close(ready[1]);
  for (char byte = 0; read(ready[0], &byte, 1) < 0 && errno == EINTR;) {
  }
  close(ready[0]);
  for (const int end : ends) {
    if (options.label) close(end);
  }
}

}  // namespace polydev::launch
