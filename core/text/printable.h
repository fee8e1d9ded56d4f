// Showing arbitrary bytes in a message.
//
// Paths, variables and drivers' messages may hold any bytes, but a message must be safe for a
// terminal, for Python's str and for JSON or XML. Both functions here show an unsafe byte as \xNN.
// The core passes every error and log line through Printable, so their readers need no escaping.
#ifndef POLYDEV_CORE_TEXT_PRINTABLE_H_
#define POLYDEV_CORE_TEXT_PRINTABLE_H_

#include <string>
#include <string_view>

namespace polydev::core {

// Returns `text` as valid UTF-8 whose only control characters are line feeds and tabs. A second
// call changes nothing, so one message may be built from another.
std::string Printable(std::string_view text);

// Returns a value that a user gave, in single quotes and cut after 200 bytes. Everything but
// printable ASCII is escaped, since an invisible character may be the very reason for the message.
std::string Quote(std::string_view text);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_TEXT_PRINTABLE_H_
