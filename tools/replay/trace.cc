#include "tools/replay/trace.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <map>
#include <memory>
#include <polydev/cxx/library.hpp>

#include "core/text/printable.h"

namespace polydev::replay {
namespace {

using core::Quote;
using std::to_string;

constexpr uint64_t kNewestVersion = 1;
constexpr uint16_t kMostStreams = 64;
constexpr size_t kMostBytes = size_t{1} << 30;
constexpr size_t kLongestLine = size_t{1} << 20;

void CheckSize(uint64_t bytes, const std::string& name) {
  if (bytes > kMostBytes) {
    throw Error(POLYDEV_INVALID_ARGUMENT,
                name + " is larger than 1 GiB, the most that a trace may be");
  }
}

bool IsSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

// Removes and returns the first word of `text`. Returns "" if there is no word.
std::string_view TakeWord(std::string_view& text) {
  const auto begin = std::ranges::find_if_not(text, IsSpace);
  const auto end = std::find_if(begin, text.end(), IsSpace);
  text = {end, text.end()};
  return {begin, end};
}

// Checks each line as soon as its end arrives, and keeps no text beyond the current line. Input
// that is no trace is therefore refused at its first bad line, however much follows.
class Parser {
 public:
  explicit Parser(const std::string& name) : name_(name) {}

  // `text` is the next part of the input, and may end anywhere.
  void Feed(std::string_view text) try {
    CheckSize(bytes_ += text.size(), name_);
    for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
      if (end != 0 || !partial_.empty())
        ReadLine(partial_.empty() ? text.substr(0, end) : partial_.append(text, 0, end));
      partial_.clear();
      text.remove_prefix(end + 1);
      ++line_number_;
    }
    partial_ += text;
    if (partial_.size() > kLongestLine) ReadLine(partial_);  // It refuses a line so long.
  } catch (const std::bad_alloc&) {
    trace_ = {};  // Makes room for the message.
    Fail("the trace is too long for the memory that this process may use");
  }

  Trace Finish() {
    ReadLine(partial_);
    return std::move(trace_);
  }

 private:
  void ReadLine(std::string_view line) {
    // Unless this is refused, a whole file with CR for its line ends passes as one comment.
    const size_t cr = line.find('\r');
    if (cr != std::string_view::npos && !std::ranges::all_of(line.substr(cr), IsSpace)) {
      RequireText(line);
      Fail("a line ends with CR alone; convert the file with tr '\\r' '\\n'");
    }
    if (line.size() > kLongestLine) Fail("the line is longer than 1 MiB, so this is no trace");
    if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);  // Joined files have several.
    const size_t comment = line.find('#');
    line_ = line;
    std::string_view rest = line.substr(0, comment);
    const std::string_view kind = TakeWord(rest);
    if (kind.empty()) {
      if (comment != std::string_view::npos) ReadVersion(line.substr(comment + 1));
      return;
    }
    if (kind != "a" && kind != "f") FailForm();
    const size_t required = kind == "a" ? 2 : 1;
    std::array<uint64_t, 6> numbers{};
    size_t count = 0;
    for (std::string_view word = TakeWord(rest); !word.empty(); word = TakeWord(rest)) {
      if (count == required + (versioned_ ? 4 : 0)) FailForm();
      numbers.at(count++) = Number(word);
    }
    if (count < required) FailForm();
    kind == "a" ? Allocate(numbers[0], numbers[1], numbers[2]) : Free(numbers[0]);
    trace_.lines.push_back(line_number_);
  }

  [[noreturn]] void Fail(const std::string& what) const {
    throw Error(POLYDEV_INVALID_ARGUMENT,
                name_ + ", line " + to_string(line_number_) + ": " + what);
  }
  // For a line that is about to be refused: gives a better reason if the line is not text at all.
  void RequireText(std::string_view line) const {
    if (line.starts_with("\x1f\x8b") || line.find('\0') != std::string_view::npos) {
      Fail(
          "this is not UTF-8 text; convert UTF-16 with iconv -f UTF-16 -t UTF-8, or unpack gzip "
          "with zcat");
    }
  }
  [[noreturn]] void FailForm() const {
    RequireText(line_);
    Fail(Quote(line_) + " is malformed; expected 'a ID BYTES', 'f ID' or a comment after '#'");
  }

  uint64_t Number(std::string_view word) const {
    uint64_t number = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
    if (error != std::errc() || end != word.end())
      Fail(Quote(word) + " is not a whole number below 2^64");
    return number;
  }

  // The comment "# polydev-trace N" names the format's version, and allows the longer events.
  void ReadVersion(std::string_view comment) {
    if (TakeWord(comment) != "polydev-trace") return;
    const std::string_view word = TakeWord(comment);
    if (word.empty() || word[0] < '0' || word[0] > '9') return;  // An ordinary comment.
    const uint64_t version = Number(word);
    if (version == 0 || version > kNewestVersion) {
      Fail("the trace has format version " + to_string(version) +
           ", and this release of Polydev reads version " + to_string(kNewestVersion));
    }
    versioned_ = true;
  }

  void Allocate(uint64_t id, uint64_t bytes, uint64_t stream) {
    const auto [known, fresh] = latest_step_.try_emplace(id, trace_.steps.size());
    if (!fresh && trace_.steps[known->second].allocates) {
      Fail("id " + to_string(id) + " is allocated again, but is live since line " +
           to_string(trace_.lines[known->second]));
    }
    if (live_ + bytes < live_) Fail("the live bytes pass 2^64");
    known->second = trace_.steps.size();
    live_ += bytes;
    trace_.peak_live = std::max(trace_.peak_live, live_);
    if (unused_slots_.empty()) unused_slots_.push_back(trace_.slots++);
    // A stream may cost a thread, so the trace's streams share 64 of ours.
    const uint16_t index =
        streams_.try_emplace(stream, streams_.size() % kMostStreams).first->second;
    trace_.streams = std::max<uint16_t>(trace_.streams, index + 1);
    trace_.steps.push_back({bytes, unused_slots_.back(), index, true});
    unused_slots_.pop_back();
  }

  void Free(uint64_t id) {
    const auto known = latest_step_.find(id);
    if (known == latest_step_.end())
      Fail("unknown id " + to_string(id) + ": it was never allocated");
    Step step = trace_.steps[known->second];
    if (!step.allocates)
      Fail("double free of id " + to_string(id) + ": it was freed on line " +
           to_string(trace_.lines[known->second]));
    step.allocates = false;
    known->second = trace_.steps.size();
    live_ -= step.bytes;
    unused_slots_.push_back(step.slot);
    trace_.steps.push_back(step);
  }

  const std::string& name_;
  uint64_t bytes_ = 0;   // Fed so far.
  std::string partial_;  // The start of a line whose end has not arrived yet.
  uint32_t line_number_ = 1;
  std::string_view line_;  // The line that is being read.
  bool versioned_ = false;
  Trace trace_;
  uint64_t live_ = 0;  // Bytes.
  // Not hash tables, which some regular patterns of ids would fill through a single bucket.
  std::map<uint64_t, size_t> latest_step_;  // By id.
  std::map<uint64_t, uint16_t> streams_;    // Step::stream, by the trace's own number.
  std::vector<uint32_t> unused_slots_;
};

}  // namespace

Trace ParseTrace(std::string_view text, const std::string& name) {
  Parser parser(name);
  parser.Feed(text);
  return parser.Finish();
}

Trace ReadTrace(const std::string& path) {
  const bool piped = path == "-";
  const std::string name = piped ? "standard input" : core::Printable(path);
  const auto fail = [&] {
    const std::string cause = std::strerror(errno);
    throw Error(POLYDEV_FAILED, "cannot read " + name + ": " + cause);
  };
  const int file = piped ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) fail();
  const std::unique_ptr<const int, void (*)(const int*)> closer(&file,
                                                                [](const int* f) { close(*f); });
  if (struct stat about{}; fstat(file, &about) == 0) CheckSize(about.st_size, name);
  Parser parser(name);
  std::array<char, 65536> chunk{};
  // Unlike fread, read returns what a slow pipe has so far, so a bad line is refused at once.
  while (const ssize_t size = read(file, chunk.data(), chunk.size())) {
    if (size < 0 && errno != EINTR) fail();
    if (size > 0) parser.Feed({chunk.data(), static_cast<size_t>(size)});
  }
  return parser.Finish();
}

}  // namespace polydev::replay
