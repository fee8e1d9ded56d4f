#include "tools/launch/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <algorithm>
#include <cerrno>

namespace polydev::launch {
namespace {

// No pipe or terminal holds more, so reading this much takes all that was written beforehand.
constexpr size_t kLargestBacklog = size_t{1} << 20;

// Returns a pseudo-terminal's ends in the order of a pipe's, or a pipe if the host has no more.
std::array<File, 2> MakeTerminal() {
  std::array ends = {-1, -1};
  if (openpty(ends.data(), &ends[1], nullptr, nullptr, nullptr) != 0) return MakePipe();
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  termios mode{};
  tcgetattr(ends[1], &mode);
  mode.c_oflag &= ~OPOST;  // The real terminal translates the newlines.
  tcsetattr(ends[1], TCSANOW, &mode);
  return {File(ends[0], ""), File(ends[1], "")};
}

}  // namespace

Relay::Relay(int destination, std::function<void(int)> on_error)
    : destination_(destination),
      to_terminal_(isatty(destination) != 0),
      on_error_(std::move(on_error)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot make an eventfd") {}

Relay::~Relay() {
  closing_ = true;
  Wake();
  if (thread_.joinable()) thread_.join();
}

File Relay::AddWriter(const std::string& label) {
  auto [ours, theirs] = to_terminal_ ? MakeTerminal() : MakePipe();
  fcntl(ours.get(), F_SETFL, O_NONBLOCK);
  sources_.push_back({std::move(ours), labeller_.AddWriter(label), label.size()});
  CopySize(sources_.back());
  return std::move(theirs);
}

void Relay::Start() {
  thread_ = std::thread([this] { Run(); });
}

void Relay::Wake() { eventfd_write(wake_.get(), 1); }

void Relay::Say(const std::string& line) {
  const std::lock_guard guard(mutex_);
  said_ += line + '\n';
  Wake();
}

std::string Relay::TakeSaid() {
  const std::lock_guard guard(mutex_);
  return std::exchange(said_, {});
}

void Relay::Resize() {
  resized_ = true;
  Wake();
}

void Relay::Flush() {
  ++flushes_asked_;
  Wake();
}

// The writer's terminal is narrower by the label, so that a full-width progress bar does not wrap.
void Relay::CopySize(const Source& source) const {
  winsize size{};
  if (!to_terminal_ || !source.file || ioctl(destination_, TIOCGWINSZ, &size) != 0) return;
  if (size.ws_col > source.label_size) size.ws_col -= source.label_size;
  ioctl(source.file.get(), TIOCSWINSZ, &size);
}

// Waits for input, a request or the labeller's next deadline. Returns the sources that have input.
std::vector<Relay::Source*> Relay::AwaitInput() {
  // A pipe whose reader has gone reports POLLERR.
  std::vector<pollfd> watched = {{wake_.get(), POLLIN, 0},
                                 {reader_gone_ || to_terminal_ ? -1 : destination_, 0, 0}};
  for (const Source& source : sources_)
    watched.push_back({labeller_.IsFull(source.writer) ? -1 : source.file.get(), POLLIN, 0});
  poll(watched.data(), watched.size(), MillisecondsUntil(labeller_.next_due(), Now()));
  eventfd_t wakes = 0;
  eventfd_read(wake_.get(), &wakes);
  std::vector<Source*> ready;
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (watched[i + 2].revents != 0) ready.push_back(&sources_[i]);
  }
  if (watched[1].revents != 0) CloseSources();
  return ready;
}

// Returns the number of bytes that it has handed to the labeller.
size_t Relay::Read(Source& source) {
  if (!source.file) return 0;
  std::array<char, 65536> bytes;
  const ssize_t count = read(source.file.get(), bytes.data(), bytes.size());
  if (count > 0) {
    labeller_.Write(source.writer, {bytes.data(), static_cast<size_t>(count)}, Now());
    return count;
  }
  if (count == 0 || (errno != EAGAIN && errno != EINTR)) {  // A terminal ends with EIO.
    labeller_.Close(source.writer);
    source.file = {};
  }
  return 0;
}

// Reads all that the writers have written so far. It ends even if a writer goes on writing.
void Relay::Drain() {
  for (Source& source : sources_) {
    for (size_t total = 0, count = 1; count != 0 && total < kLargestBacklog; total += count)
      count = Read(source);
  }
}

void Relay::CloseSources() {
  reader_gone_ = true;
  for (Source& source : sources_) {
    labeller_.Close(source.writer);
    source.file = {};
  }
}

void Relay::Write(std::string_view text) {
  const Clock::time_point start = Clock::now();
  while (!text.empty()) {
    const ssize_t count = write(destination_, text.data(), text.size());
    if (count >= 0) {
      text.remove_prefix(count);
    } else if (errno == EAGAIN || errno == EINTR) {
      pollfd writable = {destination_, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else {
      // After another error than EPIPE the job goes on, since a full disk may get room again.
      const int error = errno;
      if (error == EPIPE) CloseSources();
      if (error_ == 0 && error != EPIPE) on_error_(error);
      if (error_ == 0) error_ = error;
      break;
    }
  }
  blocked_ += Clock::now() - start;
}

void Relay::Run() {
  for (bool last_round = false; !last_round; Write(labeller_.Take(Now()))) {
    idle_ = !labeller_.next_due() &&
            std::ranges::none_of(sources_, [](const Source& source) { return !!source.file; });
    last_round = idle_ && closing_;
    for (Source* source : last_round ? std::vector<Source*>() : AwaitInput()) Read(*source);
    if (resized_.exchange(false)) {
      for (const Source& source : sources_) CopySize(source);
    }
    const uint32_t flushes = flushes_asked_;
    const std::string said = TakeSaid();
    if (!said.empty()) {  // A rank's last words come before the message about its end.
      Drain();
      Write(labeller_.Take(Now()));
      labeller_.Write(own_writer_, said, Now());
    }
    if (flushes != flushes_done_ || last_round) {
      Drain();
      Write(labeller_.Take(Now(), /*hurry=*/true));
      flushes_done_ = flushes;
    }
  }
}

}  // namespace polydev::launch
