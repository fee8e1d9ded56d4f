#include "core/trace/trace_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/base/environment.h"
#include "core/base/error.h"
#include "core/base/lazy.h"
#include "core/base/log.h"
#include "core/base/settings.h"
#include "core/base/write_signals.h"
#include "core/place/launcher.h"

namespace polydev::core {
namespace {

constexpr const char* kVariable = "POLYDEV_TRACE";
constexpr size_t kBufferBytes = size_t{256} << 10;
constexpr std::string_view kEnding = "\n]}\n";
constexpr uint64_t kFirstStreamTrack = uint64_t{1} << 23;  // Above every thread's id.

constinit PerProcess<TraceFile> trace_file;

// Bytes that are not UTF-8 become U+FFFD. One call of the JSON library costs nearly half as much as
// tracing an operation does, so it gets only the strings that may need escaping, and not the
// events.
void AppendJsonString(std::string& out, std::string_view text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, is_plain)) {
    out.append(1, '"').append(text).append(1, '"');
  } else {
    out += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
}

void AppendMicroseconds(std::string& out, std::chrono::nanoseconds time) {
  const int64_t count = std::max<int64_t>(time.count(), 0);
  out += std::to_string(count / 1000);
  out += std::to_string(1000 + count % 1000).replace(0, 1, ".");
}

[[noreturn]] void FailToWrite(const std::string& path, int cause) {
  Fail(POLYDEV_FAILED, "cannot write the trace ", Quote(path), ": ", SystemMessage(cause), "; set ",
       kVariable, " to a regular file in a folder that exists and has room");
}

// Opens and empties the file. Returns -1 if another process is tracing into the file.
int OpenExclusively(const std::string& path) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
  if (file < 0 || lseek(file, 0, SEEK_CUR) < 0) {
    const int number = errno;
    if (file >= 0) close(file);
    FailToWrite(path, number);
  }
  struct stat status = {};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) return file;
  if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(file);
    return -1;
  }
  [[maybe_unused]] const int truncated = ftruncate(file, 0);  // The first write reports a failure.
  return file;
}

bool WriteAt(int file, std::string_view text, uint64_t offset) {
  const WriteSignalsHeld held;
  while (!text.empty()) {
    const ssize_t written = pwrite(file, text.data(), text.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return false;
    text.remove_prefix(static_cast<size_t>(written));
    offset += static_cast<uint64_t>(written);
  }
  return true;
}

// A library's destructor runs after the exit handler, and after static objects have ended their
// ranges.
[[gnu::destructor]] void FlushAtExit() {
  try {
    if (Tracing()) trace_file.Get().Flush();
  } catch (const std::bad_alloc&) {
    LogCurrentError("writing the trace");
  }
}

}  // namespace

std::string ExpandTracePath(std::string_view pattern) {
  std::string path;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '%') {
      path += pattern[i];
      continue;
    }
    const std::string_view code = pattern.substr(++i, 1);
    if (code == "r") {
      path += std::to_string(DetectLaunch().value_or(Launch()).rank);
    } else if (code == "p") {
      path += std::to_string(getpid());
    } else if (code == "%") {
      path += '%';
    } else {
      FailMalformed(kVariable, pattern,
                    "a file's path, where %r is the rank, %p the process id and %% a '%'");
    }
  }
  return path;
}

TraceTrack TraceTrack::OfThisThread() { return {static_cast<uint64_t>(gettid())}; }
TraceTrack TraceTrack::OfStream(uint64_t number) { return {kFirstStreamTrack + number}; }

TraceFile& TraceFile::Get() {
  TraceFile& file = trace_file.Get();
  const std::lock_guard guard(file.lock_);
  if (!file.opened_) file.Open();
  return file;
}

void TraceFile::Open() {
  path_ = ExpandTracePath(GetSettings().trace_path);
  file_ = OpenExclusively(path_);
  if (file_ < 0) {
    path_ += Concat(".", getpid());
    file_ = OpenExclusively(path_);
    Log(POLYDEV_LOG_WARN, "another process has the trace file, so this one writes ", path_,
        "; put %r or %p in ", kVariable);
  }
  process_ = std::to_string(getpid());
  buffer_ = Concat(R"({"displayTimeUnit":"ns","traceEvents":[)", "\n",
                   R"({"ph":"M","name":"process_name","pid":)", process_, R"(,"args":{"name":)");
  AppendJsonString(buffer_, program_invocation_short_name);
  buffer_ += "}}";
  if (!WriteBuffer()) FailToWrite(path_, errno);
  opened_ = true;
}

void TraceFile::Start(std::string_view phase, TraceTrack track, std::string_view name,
                      Clock::time_point time) {
  buffer_.append(",\n{\"ph\":").append(phase).append(",\"pid\":").append(process_);
  buffer_.append(",\"tid\":").append(std::to_string(track.id)).append(",\"name\":");
  AppendJsonString(buffer_, name);
  buffer_ += ",\"ts\":";
  AppendMicroseconds(buffer_, time.time_since_epoch());
}

void TraceFile::Finish(const Details& details) {
  const size_t bare = buffer_.size();
  const auto key = [&](const char* name) {
    buffer_.append(buffer_.size() == bare ? ",\"args\":{\"" : ",\"").append(name).append("\":");
  };
  if (details.bytes != 0) {
    key("bytes");
    buffer_ += std::to_string(details.bytes);
  }
  for (const auto& [name, text] :
       {std::pair("range", details.range), std::pair("note", details.note)}) {
    if (text.empty()) continue;
    key(name);
    AppendJsonString(buffer_, text);
  }
  buffer_ += buffer_.size() == bare ? "}" : "}}";
  if (buffer_.size() >= kBufferBytes) Write();
}

bool TraceFile::WriteBuffer() {
  const size_t size = buffer_.size();
  buffer_ += kEnding;
  const bool written = file_ < 0 || WriteAt(file_, buffer_, written_);
  buffer_.clear();
  if (written) {
    written_ += size;
    return true;
  }
  const int cause = errno;
  // Make the file valid again: cut it back to the last whole write, whose ending had room before.
  if (ftruncate(file_, static_cast<off_t>(written_)) == 0 && written_ != 0)
    WriteAt(file_, kEnding, written_);
  close(std::exchange(file_, -1));
  errno = cause;
  return false;
}

void TraceFile::Write() {
  if (WriteBuffer()) return;
  const std::string cause = SystemMessage(errno);
  Log(POLYDEV_LOG_ERROR, "the trace ", path_, " ends here: ", cause);
}

void TraceFile::NameTrack(TraceTrack track, std::string_view name) {
  const std::lock_guard guard(lock_);
  Start(R"("M")", track, "thread_name", {});
  buffer_ += R"(,"args":{"name":)";
  AppendJsonString(buffer_, name);
  buffer_ += '}';
  Finish({});
}

void TraceFile::Slice(TraceTrack track, std::string_view name, Clock::time_point begin,
                      Clock::time_point end, const Details& details) {
  const std::lock_guard guard(lock_);
  Start(R"("X")", track, name, begin);
  buffer_ += ",\"dur\":";
  AppendMicroseconds(buffer_, end - begin);
  Finish(details);
}

void TraceFile::Instant(TraceTrack track, std::string_view name, Clock::time_point time,
                        const Details& details) {
  const std::lock_guard guard(lock_);
  Start(R"("i")", track, name, time);
  Finish(details);
}

void TraceFile::Flow(TraceTrack from, Clock::time_point start, TraceTrack to,
                     Clock::time_point end) {
  const std::lock_guard guard(lock_);
  const std::string identity = Concat(R"(,"cat":"wait","id":)", ++flows_);
  Start(R"("s")", from, "wait", start);
  buffer_ += identity + "}";
  Start(R"("f","bp":"e")", to, "wait", end);
  buffer_ += identity;
  Finish({});
}

void TraceFile::Begin(std::string_view name) {
  const std::lock_guard guard(lock_);
  Start(R"("B")", TraceTrack::OfThisThread(), name, Clock::now());
  Finish({});
}

void TraceFile::End() {
  const std::lock_guard guard(lock_);
  Start(R"("E")", TraceTrack::OfThisThread(), "", Clock::now());
  Finish({});
}

void TraceFile::Flush() {
  const std::lock_guard guard(lock_);
  if (!buffer_.empty()) Write();
}

}  // namespace polydev::core
