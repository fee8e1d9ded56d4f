// Merging the ranks' output into labelled lines.
#ifndef POLYDEV_TOOLS_LAUNCH_LABELLER_H_
#define POLYDEV_TOOLS_LAUNCH_LABELLER_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "tools/launch/system.h"

namespace polydev::launch {

// Merges several streams of bytes into one, in which each line starts with its writer's label.
//
// Two aims conflict: a prompt or a progress bar must show before its line ends, and a line must not
// be mixed with another writer's text. So an unfinished line is shown after a moment, and is then
// the open line. Its writer adds to it at once, and the other writers wait. If they have waited for
// a second, the open line is ended for them, and its rest later starts a labelled line of its own.
//
// The class does no input or output and reads no clock.
class Labeller {
 public:
  // Returns the new writer's number.
  size_t AddWriter(std::string label);

  void Write(size_t writer, std::string_view bytes, Clock::time_point now);
  // The writer will write no more. Its last line gets a newline if it lacks one.
  void Close(size_t writer) { writers_.at(writer).closed = true; }
  // Whether so much of the writer's text is waiting that the caller should stop reading from it.
  bool IsFull(size_t writer) const;

  // Removes and returns the text that is to be shown by now. With `hurry`, no text waits.
  std::string Take(Clock::time_point now, bool hurry = false);
  // When Take will next return text even if nothing more is written. Call it after Take.
  std::optional<Clock::time_point> next_due() const;

 private:
  struct Writer {
    std::string label;
    std::string waiting;
    Clock::time_point waiting_since;
    uint64_t total = 0;   // The bytes written so far.
    size_t complete = 0;  // The bytes of `waiting` up to its last newline.
    bool closed = false;
    bool interrupted = false;  // Its last line was ended for another writer.
  };

  struct OpenLine {
    size_t writer;
    Clock::time_point last_write;
    bool after_return = false;  // The last byte was a carriage return, which a label must follow.
    bool redrawn = false;       // The line has had a carriage return, as a progress bar has.
  };

  static size_t Showable(const Writer& writer);
  std::optional<Clock::time_point> Due(size_t index) const;
  void Show(size_t index, size_t size, Clock::time_point now, std::string& out);
  void EndOpenLine(std::string& out);

  std::vector<Writer> writers_;
  std::optional<OpenLine> open_;
};

}  // namespace polydev::launch

#endif  // POLYDEV_TOOLS_LAUNCH_LABELLER_H_
