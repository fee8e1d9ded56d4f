// Reading JSON in tests. The JSON library is heavy to compile, so only json.cc includes it.
#ifndef POLYDEV_TESTS_SUPPORT_JSON_H_
#define POLYDEV_TESTS_SUPPORT_JSON_H_

#include <map>
#include <string>
#include <vector>

namespace polydev::test {

// Every scalar by its path, such as "/devices/0/place". Those that are no strings are as written.
using FlatJson = std::map<std::string, std::string>;

// Throws unless the text is exactly one JSON value.
FlatJson ParseJson(const std::string& text);

// The paths of an array's objects, in order.
std::vector<std::string> Items(const FlatJson& json, const std::string& array);

}  // namespace polydev::test

#endif  // POLYDEV_TESTS_SUPPORT_JSON_H_
