#include "tools/launch/labeller.h"

#include <algorithm>
#include <bit>

namespace polydev::launch {
namespace {

using namespace std::chrono_literals;

// How long an unfinished line waits for its end. Many programs write a line in several calls.
constexpr auto kMoment = 50ms;
// How long other writers wait for the end of the open line.
constexpr auto kPatience = 1s;
// The C library writes to a pipe in blocks of this size, wherever that cuts a line. The rest of
// such a line is still in the rank's buffer, so showing its start would only risk breaking it.
constexpr uint64_t kBlock = 4096;
constexpr auto kPatienceForBlock = 60s;
constexpr size_t kMostWaiting = size_t{1} << 20;

}  // namespace

size_t Labeller::AddWriter(std::string label) {
  writers_.push_back({.label = std::move(label)});
  return writers_.size() - 1;
}

void Labeller::Write(size_t writer, std::string_view bytes, Clock::time_point now) {
  Writer& to = writers_.at(writer);
  to.total += bytes.size();
  if (to.interrupted && !bytes.empty()) {
    to.interrupted = false;
    if (to.waiting.empty() && bytes.front() == '\n') bytes.remove_prefix(1);  // Already shown.
  }
  const size_t last = bytes.rfind('\n');
  const bool ends_line = last != std::string_view::npos;
  if (to.waiting.empty() || (ends_line && to.complete == 0)) to.waiting_since = now;
  if (ends_line) to.complete = to.waiting.size() + last + 1;
  to.waiting += bytes;
}

bool Labeller::IsFull(size_t writer) const {
  return writers_.at(writer).waiting.size() >= kMostWaiting;
}

// Returns how much of the waiting text can be shown without cutting a UTF-8 sequence.
size_t Labeller::Showable(const Writer& writer) {
  const std::string& text = writer.waiting;
  for (size_t back = 1; !writer.closed && back <= std::min<size_t>(3, text.size()); ++back) {
    // A sequence's first byte has a leading one for each of its bytes, and the others have one.
    const size_t ones = std::countl_one(static_cast<uint8_t>(text[text.size() - back]));
    if (ones != 1) return ones > back && ones <= 4 ? text.size() - back : text.size();
  }
  return text.size();
}

// Returns when the writer's waiting text is to be shown, or nothing if it has none.
std::optional<Clock::time_point> Labeller::Due(size_t index) const {
  const Writer& writer = writers_[index];
  if (Showable(writer) == 0) return std::nullopt;
  if (open_ && open_->writer == index) return writer.waiting_since;
  const bool whole = writer.complete != 0 || writer.closed;
  Clock::time_point due = writer.waiting_since;
  if (!whole && !IsFull(index)) {
    const bool cut_by_buffer = writer.total % kBlock == 0 && writer.waiting.size() < kBlock;
    due += cut_by_buffer ? Clock::duration(kPatienceForBlock) : kMoment;
  }
  // Whole lines need not wait for a progress bar, which its writer will draw again.
  if (!open_ || (whole && open_->redrawn)) return due;
  return std::max(due, std::min(writer.waiting_since, open_->last_write) + kPatience);
}

void Labeller::EndOpenLine(std::string& out) {
  if (!open_) return;
  writers_[open_->writer].interrupted = true;
  out += '\n';
  open_.reset();
}

// Moves the first `size` bytes of the writer's waiting text to `out`.
void Labeller::Show(size_t index, size_t size, Clock::time_point now, std::string& out) {
  Writer& writer = writers_[index];
  if (open_ && open_->writer != index) EndOpenLine(out);
  for (const char byte : std::string_view(writer.waiting).substr(0, size)) {
    if (!open_) {
      open_ = OpenLine{index};
      out += writer.label;
    } else if (open_->after_return && byte != '\r' && byte != '\n') {
      out += writer.label;
    }
    out += byte;
    open_->after_return = byte == '\r';
    open_->redrawn |= byte == '\r';
    if (byte == '\n') open_.reset();
  }
  if (open_) open_->last_write = now;
  writer.waiting.erase(0, size);
  writer.complete = 0;
  writer.waiting_since = now;
}

std::string Labeller::Take(Clock::time_point now, bool hurry) {
  std::string out;
  // The open line's writer goes first, so that it can finish the line before the others' turn.
  const size_t first = open_ ? open_->writer : 0;
  for (size_t turn = 0; turn < writers_.size(); ++turn) {
    const size_t index = (first + turn) % writers_.size();
    const Writer& writer = writers_[index];
    if (const auto due = Due(index); due && (hurry || *due <= now)) {
      const bool all = hurry || writer.closed || writer.complete == 0;
      Show(index, all ? Showable(writer) : writer.complete, now, out);
    }
    if (writer.closed && open_ && open_->writer == index) EndOpenLine(out);
  }
  return out;
}

std::optional<Clock::time_point> Labeller::next_due() const {
  std::optional<Clock::time_point> earliest;
  for (size_t index = 0; index < writers_.size(); ++index) {
    if (const auto due = Due(index)) KeepEarlier(earliest, *due);
  }
  return earliest;
}

}  // namespace polydev::launch
