// `polydev list`.

#include <array>
#include <cstdio>
#include <deque>
#include <iostream>
#include <polydev/polydev.hpp>

#include <algorithm>
#include <string_view>
#include "tools/cli/commands.h"
#include "tools/cli/guarded_start.h"
#include "tools/cli/json.h"
#include "tools/cli/table.h"

namespace polydev::cli {
namespace {

constexpr std::array kStates = {"ready", "no_devices", "rejected", "excluded", "shadowed"};
constexpr std::array kSupport = {"absent", "emulated", "native"};

struct Listing {
  std::vector<polydev_backend_info> backends;
  std::vector<Device> devices;
  std::vector<Error> errors;
  std::deque<std::string> reasons;  // What the backends' `reason` fields point to.
};

void Gather(const LeftOut& left_out, Listing& listing) {
  uint32_t count = 0;
  Check(Api().backend_count(&count));
  for (uint32_t index = 0; index < count; ++index) {
    polydev_backend_info& backend =
        listing.backends.emplace_back(polydev_backend_info{.size = sizeof backend});
    Check(Api().backend_describe(index, &backend));
    backend.reason =
        listing.reasons.emplace_back(left_out.Correct(backend.name, backend.reason)).c_str();
    if (std::ranges::count(left_out.backends, index, &FaultyBackend::index) != 0)
      backend.state = POLYDEV_BACKEND_REJECTED;
    if (backend.status == POLYDEV_INVALID_ARGUMENT)
      listing.errors.emplace_back(backend.status, backend.reason);
    for (uint32_t i = 0; i < backend.device_count; ++i) {
      try {
        const Device device(backend.name, static_cast<int32_t>(i));
        const bool host = device.name() == "cpu";
        listing.devices.insert(host ? listing.devices.begin() : listing.devices.end(), device);
      } catch (const Error& error) {
        if (listing.errors.empty() || listing.errors.back().what() != std::string(error.what()))
          listing.errors.push_back(error);
      }
    }
  }
}

std::string Size(uint64_t bytes) {
  if (bytes == 0) return "unknown";
  const bool gibibytes = bytes >= uint64_t{1} << 30;
  std::array<char, 32> text{};
  (void)std::snprintf(text.data(), text.size(), "%.1f %s",
                      static_cast<double>(bytes) / (gibibytes ? 1 << 30 : 1 << 20),
                      gibibytes ? "GiB" : "MiB");
  return text.data();
}

// "all native", or the capabilities that are not.
std::string Summary(Device device) {
  std::string summary;
  for (const uint32_t support : {POLYDEV_EMULATED, POLYDEV_ABSENT}) {
    std::string names;
    for (const auto& capability : device.capabilities()) {
      if (capability.support == support) names += (names.empty() ? "" : ", ") + capability.name;
    }
    if (!names.empty())
      summary += std::string(summary.empty() ? "" : "\n") + kSupport.at(support) + ": " + names;
  }
  return summary.empty() ? "all native" : summary;
}

bool IsSameCard(const polydev_device_info& a, const polydev_device_info& b) {
  const bool has_uuid = std::ranges::any_of(a.uuid, [](uint8_t byte) { return byte != 0; });
  return (has_uuid && std::ranges::equal(a.uuid, b.uuid)) ||
         (a.pci_address[0] != '\0' && std::string_view(a.pci_address) == b.pci_address);
}

// The places under which other backends see the device's card.
std::vector<std::string> SameCard(const Listing& listing, const polydev_device_properties& device) {
  std::vector<std::string> places;
  for (const Device other : listing.devices) {
    const polydev_device_properties p = other.properties();
    if (std::string_view(p.backend) != device.backend && IsSameCard(*p.info, *device.info))
      places.emplace_back(p.place);
  }
  return places;
}

void PrintText(const Listing& listing) {
  Table devices;
  devices.Add({"PLACE", "BACKEND", "NAME", "MEMORY", "CAPABILITIES"});
  for (const Device device : listing.devices) {
    const polydev_device_properties p = device.properties();
    std::string name = p.info->name;
    for (const std::string& place : SameCard(listing, p)) name += "\nthe same card as " + place;
    devices.Add({p.place, p.backend, name, Size(p.info->total_memory), Summary(device)});
  }
  devices.Print();

  Table backends;
  backends.Add({"BACKEND", "STATE", "FILE"});
  for (const polydev_backend_info& backend : listing.backends) {
    backends.Add({backend.name, kStates.at(backend.state),
                  std::string(backend.path) + "\n" + backend.reason});
  }
  std::cout << '\n';
  backends.Print();
}

Json DeviceJson(const Listing& listing, Device device) {
  std::vector<std::pair<std::string, Json>> capabilities;
  for (const auto& capability : device.capabilities())
    capabilities.emplace_back(capability.name, kSupport.at(capability.support));
  const polydev_device_properties p = device.properties();
  const std::vector<std::string> same = SameCard(listing, p);
  return Json::Object({{"place", p.place},
                       {"backend", p.backend},
                       {"name", p.info->name},
                       {"total_memory", p.info->total_memory},
                       {"same_card", Json::Array({same.begin(), same.end()})},
                       {"capabilities", Json::Object(capabilities)}});
}

void PrintJson(const Listing& listing) {
  std::vector<Json> devices;
  devices.reserve(listing.devices.size());
  for (const Device device : listing.devices) devices.push_back(DeviceJson(listing, device));
  std::vector<Json> backends;
  backends.reserve(listing.backends.size());
  for (const polydev_backend_info& b : listing.backends) {
    backends.push_back(Json::Object({{"name", b.name},
                                     {"path", b.path},
                                     {"state", kStates.at(b.state)},
                                     {"reason", b.reason}}));
  }
  Json::Object({{"devices", Json::Array(devices)}, {"backends", Json::Array(backends)}}).Print();
}

}  // namespace

int List(bool json) {
  return WithBackendsStarted([&](const LeftOut& left_out) {
    Listing listing;
    Gather(left_out, listing);
    (json ? PrintJson : PrintText)(listing);
    int status = kSuccess;
    for (const Error& error : listing.errors) status = std::max(status, Report(error));
    return status;
  });
}

}  // namespace polydev::cli
