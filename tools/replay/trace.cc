#include "tools/replay/trace.h"

#include <sys/stat.h>
#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>
#include <polydev/cxx/library.hpp>
#include <unordered_map>

namespace polydev::replay {
namespace {

using std::to_string;

constexpr uint64_t kNewestVersion = 1;
constexpr std::string_view kSpace = " \t\r\v\f";
constexpr uint16_t kMostStreams = 64;
constexpr size_t kMostBytes = size_t{1} << 30;
constexpr size_t kLongestLine = size_t{1} << 20;

[[noreturn]] void Refuse(const std::string& message) {
  throw Error(POLYDEV_INVALID_ARGUMENT, message);
}

// Short, and harmless to a terminal.
std::string Show(std::string_view text) {
  constexpr size_t kLongest = 60;
  std::string shown(text.substr(0, kLongest));
  std::ranges::replace_if(shown, [](char c) { return (c < ' ' && c != '\t') || c > '~'; }, '?');
  return "'" + shown + (text.size() > kLongest ? "...'" : "'");
}

// Removes and returns the first word. Empty if there is none.
std::string_view TakeWord(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of(kSpace));
  text.remove_prefix(word.size());
  return word;
}

// Windows PowerShell's `>` writes UTF-16. Only a comment can hold more than ASCII.
std::string NarrowUtf16(std::string_view text) {
  const size_t low = text[0] == '\xff' ? 0 : 1;
  std::string narrow;
  for (size_t at = 2; at + 1 < text.size(); at += 2)
    narrow += text[at + 1 - low] == 0 ? text[at + low] : '?';
  if (text.size() % 2 != 0) narrow += '?';
  return narrow;
}

class Parser {
 public:
  explicit Parser(const std::string& name) : name_(name) {}

  void Read(std::string_view line) {
    ++line_number_;
    if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);  // Also where files were joined.
    const size_t comment = line.find('#');
    line_ = line.substr(0, comment);
    std::string_view rest = line_;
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

  Trace Finish() { return std::move(trace_); }

 private:
  [[noreturn]] void Fail(const std::string& what) const {
    Refuse(name_ + ", line " + to_string(line_number_) + ": " + what);
  }
  [[noreturn]] void FailForm() const {
    Fail(Show(line_) + " is malformed; expected 'a ID BYTES', 'f ID' or a comment after '#'");
  }

  uint64_t Number(std::string_view word) const {
    uint64_t number = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
    if (error != std::errc() || end != word.end())
      Fail(Show(word) + " is not a whole number below 2^64");
    return number;
  }

  void ReadVersion(std::string_view comment) {
    if (TakeWord(comment) != "polydev-trace") return;
    const std::string_view word = TakeWord(comment);
    if (word.empty() || word[0] < '0' || word[0] > '9') return;  // Only a remark.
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
    // Each stream may be a thread, so further ones share.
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
  uint64_t line_number_ = 0;
  std::string_view line_;
  bool versioned_ = false;
  Trace trace_;
  uint64_t live_ = 0;
  std::unordered_map<uint64_t, size_t> latest_step_;  // By id.
  std::unordered_map<uint64_t, uint16_t> streams_;
  std::vector<uint32_t> unused_slots_;
};

}  // namespace

Trace ParseTrace(std::string_view text, const std::string& name) {
  if (text.starts_with("\x1f\x8b"))
    Refuse(name + " is compressed with gzip; pass it through zcat, with - as the trace");
  std::string narrow;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    text = narrow = NarrowUtf16(text);
  // Read by LF, a file with CR alone would be one long comment.
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  Parser parser(name);
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find(line_end));
    parser.Read(line);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return parser.Finish();
}

Trace ReadTrace(const std::string& path) {
  const bool piped = path == "-";
  const std::string name = piped ? "standard input" : path;
  const auto fail = [&] {
    throw Error(POLYDEV_FAILED, "cannot read " + name + ": " + std::strerror(errno));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened(
      piped ? nullptr : std::fopen(path.c_str(), "rb"), std::fclose);
  std::FILE* file = piped ? stdin : opened.get();
  if (file == nullptr) fail();
  const auto check_size = [&](uint64_t size) {
    if (size > kMostBytes) Refuse(name + " is larger than 1 GiB, the most that a trace may be");
  };
  if (struct stat about{}; fstat(fileno(file), &about) == 0) check_size(about.st_size);
  std::string text;
  std::array<char, 65536> chunk{};
  for (size_t line_bytes = 0; std::feof(file) == 0;) {
    const std::string_view part(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file));
    const size_t line_end = part.find_last_of("\r\n");
    line_bytes =
        line_end == std::string_view::npos ? line_bytes + part.size() : part.size() - line_end - 1;
    if (line_bytes > kLongestLine)
      Refuse(name + " has a line of more than 1 MiB, so it is no trace");
    text.append(part);
    if (std::ferror(file) != 0) fail();
    check_size(text.size());
  }
  return ParseTrace(text, name);
}

}  // namespace polydev::replay
