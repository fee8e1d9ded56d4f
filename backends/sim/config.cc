#include "backends/sim/config.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <span>

#include "backends/common/hook.h"

namespace polydev::backend::sim {
namespace {

constexpr std::array<std::string_view, 4> kFaultNames = {"fail", "oom", "lost", "hang"};

std::string_view Strip(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

// Removes and returns the text before the first `separator`, or all of it.
std::string_view Take(std::string_view& text, char separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(first.size() + 1, text.size()));
  return Strip(first);
}

std::string List(std::span<const std::string_view> words) {
  std::string list;
  for (const std::string_view word : words) list.append(list.empty() ? "" : ", ").append(word);
  return list;
}

class Variable {
 public:
  Variable(const char* name, std::string accepted) : name_(name), accepted_(std::move(accepted)) {
    if (const char* value = secure_getenv(name)) value_ = Strip(value);
  }

  bool set() const { return !value_.empty(); }
  std::string_view value() const { return value_; }

  [[noreturn]] void Refuse() const {
    throw Failure(POLYDEV_INVALID_ARGUMENT,
                  name_ + "='" + value_ + "' is malformed; expected " + accepted_);
  }

  uint64_t Number(std::string_view text, uint64_t least, uint64_t most) const {
    uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc() || end != text.end() || number < least || number > most) Refuse();
    return number;
  }

  size_t Choice(std::string_view text, std::span<const std::string_view> words) const {
    const auto found = std::ranges::find(words, text);
    if (found == words.end()) Refuse();
    return static_cast<size_t>(found - words.begin());
  }

  // A number followed by one of `units`, each `step` times the one before.
  uint64_t Quantity(std::span<const std::string_view> units, uint64_t step, uint64_t least,
                    uint64_t most) const {
    const size_t digits = std::min(value_.find_first_not_of("0123456789"), value_.size());
    uint64_t scale = 1;
    for (size_t unit = Choice(Strip(value().substr(digits)), units); unit > 0; --unit)
      scale *= step;
    return Number(value().substr(0, digits), least, most / scale) * scale;
  }

 private:
  std::string name_;
  std::string accepted_;
  std::string value_;
};

uint64_t ReadBytes(const char* name, uint64_t if_unset) {
  const Variable size(name,
                      "a whole number of bytes, KiB, MiB, GiB or TiB up to 16TiB, such as 100MiB");
  constexpr std::array<std::string_view, 5> kUnits = {"", "KiB", "MiB", "GiB", "TiB"};
  return size.set() ? size.Quantity(kUnits, 1024, 1, uint64_t{16} << 40) : if_unset;
}

void ReadHidden(const std::vector<std::string_view>& tables, Config& config) {
  std::vector<std::string_view> short_names;  // The "fill" of "polydev.fill.v1".
  for (std::string_view name : tables) {
    Take(name, '.');
    short_names.push_back(Take(name, '.'));
  }
  const Variable hide("POLYDEV_SIM_HIDE", "tables separated by commas, of " + List(short_names));
  for (std::string_view rest = hide.value(); !rest.empty();) {
    config.hidden_tables.emplace(tables[hide.Choice(Take(rest, ','), short_names)]);
  }
}

void ReadFaults(Config& config) {
  const Variable faults(
      "POLYDEV_SIM_FAULTS",
      "HOOK:FAULT or HOOK:FAULT@CALL, separated by commas, where FAULT is one of " +
          List(kFaultNames) + ", CALL counts from 1, and HOOK is one of " + List(kHookNames));
  for (std::string_view rest = faults.value(); !rest.empty();) {
    std::string_view rule = Take(rest, ',');
    const bool counted = rule.find('@') != std::string_view::npos;
    const auto hook = static_cast<Hook>(faults.Choice(Take(rule, ':'), kHookNames));
    const auto fault = static_cast<Fault>(faults.Choice(Take(rule, '@'), kFaultNames));
    config.faults.push_back({hook, fault, counted ? faults.Number(rule, 1, UINT64_MAX) : 0});
  }
}

}  // namespace

Config ReadConfig(const std::vector<std::string_view>& tables) {
  Config config;
  if (const Variable count("POLYDEV_SIM_DEVICES", "a count from 0 to 64"); count.set()) {
    config.device_count = static_cast<uint32_t>(count.Number(count.value(), 0, kMostDevices));
  }
  config.memory = ReadBytes("POLYDEV_SIM_MEMORY", config.memory);
  config.largest_reservation = ReadBytes("POLYDEV_SIM_ADDRESSES", config.largest_reservation);
  if (const Variable delay("POLYDEV_SIM_DELAY",
                           "a whole number of us, ms or s up to 60s, such as 200us");
      delay.set()) {
    constexpr std::array<std::string_view, 3> kUnits = {"us", "ms", "s"};
    config.longest_delay = std::chrono::microseconds(delay.Quantity(kUnits, 1000, 0, 60'000'000));
  }
  if (const Variable seed("POLYDEV_SIM_SEED", "a whole number below 2^64"); seed.set()) {
    config.seed = seed.Number(seed.value(), 0, UINT64_MAX);
  }
  ReadHidden(tables, config);
  ReadFaults(config);
  return config;
}

}  // namespace polydev::backend::sim
