#include "tools/launch/output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <algorithm>
#include <cerrno>
#include <system_error>

namespace polydev::launch {
namespace {

bool OutputAndErrorsAreOneFile() {
  struct stat output = {};
  struct stat errors = {};
  return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
         output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
}

}  // namespace

Output::Output(bool label) : label_(label), errors_(STDERR_FILENO, [](int /*error*/) {}) {
  if (!label || OutputAndErrorsAreOneFile()) return;
  relays_.push_back(&results_.emplace(STDOUT_FILENO, [this](int error) {
    Say("cannot write the ranks' standard output: " + std::generic_category().message(error));
  }));
}

std::array<File, 2> Output::AddRank(uint32_t rank) {
  if (!label_) return {};
  const std::string label = "[" + std::to_string(rank) + "] ";
  File errors = errors_.AddWriter(label);
  File results = results_ ? results_->AddWriter(label)
                          : File(fcntl(errors.get(), F_DUPFD_CLOEXEC, 0), "cannot make a pipe");
  return {std::move(results), std::move(errors)};
}

void Output::Start() {
  for (Relay* relay : relays_) relay->Start();
}

void Output::Resize() {
  for (Relay* relay : relays_) relay->Resize();
}

void Output::Flush() {
  for (Relay* relay : relays_) relay->Flush();
}

bool Output::flushed() const { return std::ranges::all_of(relays_, &Relay::flushed); }

bool Output::idle() const { return std::ranges::all_of(relays_, &Relay::idle); }

int Output::status() const {
  int status = 0;
  for (const Relay* relay : relays_) {
    if (relay->error() != 0 && relay->error() != EPIPE) return 1;
    if (relay->error() == EPIPE) status = 128 + SIGPIPE;
  }
  return status;
}

}  // namespace polydev::launch
