// Describing, opening and telling apart devices.
#include <sys/wait.h>
#include <unistd.h>
#include <algorithm>
#include <cstring>
#include <set>

#include "tools/conform/cases.h"
#include "tools/conform/streams.h"

namespace polydev::conform {
namespace {

using std::to_string;

void Properties(Subject& subject) {
  if (subject.target().ordinals.empty()) Skip("a device");
  for (const uint32_t ordinal : subject.target().ordinals) {
    const polydev_device_info info = subject.Describe(ordinal);
    const auto ends = [](const auto& text) { return std::ranges::count(text, '\0') != 0; };
    Expect(ends(info.name) && ends(info.architecture) && ends(info.pci_address),
           "each string ends in NUL", "one fills its array");
    Expect(info.name[0] != '\0', "a name", "it is empty");
    Expect((info.flags & ~uint32_t{POLYDEV_DEVICE_HOST_ACCESSIBLE}) == 0, "known flags",
           Hex(info.flags));
    const polydev_device_info again = subject.Describe(ordinal);
    Expect(std::memcmp(&info, &again, sizeof info) == 0, "the same answer each time",
           "device " + to_string(ordinal) + "'s changed");
  }
}

void Distinct(Subject& subject) {
  if (subject.target().ordinals.size() < 2) Skip("a second device");
  std::set<Bytes> seen;
  for (const uint32_t ordinal : subject.target().ordinals) {
    const polydev_device_info info = subject.Describe(ordinal);
    const Bytes uuid(std::begin(info.uuid), std::end(info.uuid));
    Expect(uuid == Bytes(uuid.size()) || seen.insert(uuid).second, "a UUID of its own, or none",
           "device " + to_string(ordinal) + " has an earlier one's");
  }
}

void UnknownTables(Subject& subject) {
  if (subject.plugin().get_table == nullptr) Skip("the hook get_table");
  std::vector<uint32_t> ordinals = subject.target().ordinals;
  ordinals.push_back(POLYDEV_NO_DEVICE);
  for (const uint32_t ordinal : ordinals) {
    for (const char* name :
         {"", "polydev.stream", "polydev.stream.v1000", "polydev.fill.v10", "nobody.nothing.v1"}) {
      Expect(subject.FindTable(ordinal, name) == nullptr, "NULL for '" + std::string(name) + "'",
             "a table");
    }
  }
}

void Reopen(Subject& subject) {
  Unit& unit = subject.unit();
  for (int round = 0; round < 3; ++round) {
    const Bytes bytes = subject.RandomBytes(100);
    const polydev_address address = unit.Place(bytes);
    ExpectBytes(unit.Read(address, bytes.size()), bytes,
                "after opening it " + to_string(round + 1) + " times");
    unit.Free(address, bytes.size());
    MUST(unit.plugin, device_close, unit.handle);
    MUST(unit.plugin, device_open, subject.context(), unit.ordinal, &unit.handle);
  }
}

void Separate(Subject& subject) {
  subject.unit(1);
  struct Placed {
    const Unit* unit;
    Bytes bytes;
    polydev_address address;
  };
  std::vector<Placed> all;
  for (int round = 0; round < 3; ++round) {
    for (uint32_t i = 0; i < subject.target().ordinals.size(); ++i) {
      all.push_back(
          {&subject.unit(i), subject.RandomBytes(4 * kKiB), subject.unit(i).Allocate(4 * kKiB)});
    }
  }
  for (const auto& [unit, bytes, address] : all) unit->Upload(address, bytes);
  for (auto& [unit, bytes, address] : all) {
    uint64_t offset = 0;
    for (StreamHandle stream : EachKindOfStream(*unit)) {
      unit->Move(address + offset, address + 3 * kKiB, 256, stream);
      std::copy_n(&bytes[3 * kKiB], 256, &bytes[offset]);
      if (unit->fill.size != 0) {
        MUST(unit->fill, fill, unit->handle, stream, address + offset + 256, 256, Bytes(16).data(),
             unit->NarrowestPattern(), 0);
        std::fill_n(&bytes[offset + 256], 256, 0);
      }
      Finish(*unit, stream);
      offset += kKiB;
    }
  }
  for (const auto& [unit, bytes, address] : all) {
    ExpectBytes(unit->Read(address, bytes.size()), bytes,
                "on device " + to_string(unit->ordinal) + ", after writing to each device");
  }
  for (const auto& [unit, bytes, address] : all) unit->Free(address, bytes.size());
}

void CloseOne(Subject& subject) {
  const Unit& closed = subject.unit(1);
  const Unit& kept = subject.unit();
  const Bytes bytes = subject.RandomBytes(4 * kKiB);
  const polydev_address address = kept.Place(bytes);
  MUST(closed.plugin, device_close, closed.handle);
  ExpectBytes(kept.Read(address, bytes.size()), bytes, "after closing the other device");
}

void SurvivesFork(Subject& subject) {
  if ((subject.plugin().flags & POLYDEV_PLUGIN_SURVIVES_FORK) == 0)
    Skip("the flag POLYDEV_PLUGIN_SURVIVES_FORK");
  const Unit& unit = subject.unit();
  const Bytes bytes = subject.RandomBytes(4 * kKiB);
  const polydev_address address = unit.Place(bytes);
  const pid_t child = fork();
  if (child == 0) {
    ExpectBytes(unit.Read(address, bytes.size()), bytes, "in a forked child");
    for (StreamHandle stream : EachKindOfStream(unit)) {
      const Bytes other = Opposite(bytes);
      unit.Upload(address, other, stream);
      Finish(unit, stream);
    }
    unit.Free(unit.Allocate(kKiB), kKiB);
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  Expect(status == 0, "the child ends well", "its wait status is " + to_string(status));
  ExpectBytes(unit.Read(address, bytes.size()), bytes,
              "in the parent, after the child wrote to its own copy");
}

constexpr Case kCases[] = {
    {"describe.properties", "device_describe", "A device's properties are well formed and fixed.",
     Properties},
    {"describe.distinct", "device_describe", "No two devices have the same UUID.", Distinct},
    {"table.unknown", "get_table", "A table is found only by its whole, versioned name.",
     UnknownTables},
    {"device.reopen", "device_open", "A device that was closed can be opened and used again.",
     Reopen},
    {"device.separate", "copy", "Each hook works on the memory of the device that it is given.",
     Separate},
    {"device.close_one", "device_close", "Closing one device leaves the others alone.", CloseOne},
    {"device.fork", "copy", "A plugin that declares it works in a forked child, on private memory.",
     SurvivesFork},
};

}  // namespace

std::span<const Case> DeviceCases() { return kCases; }

}  // namespace polydev::conform
