// Text inside JSON.
#ifndef POLYDEV_CORE_TRACE_JSON_TEXT_H_
#define POLYDEV_CORE_TRACE_JSON_TEXT_H_

#include <string>
#include <string_view>

namespace polydev::core {

// Appends a JSON string, in quotes. Each byte that is no part of valid UTF-8 becomes U+FFFD.
void AppendJsonString(std::string& out, std::string_view text);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_TRACE_JSON_TEXT_H_
