#include <polydev/polydev.h>

#include "core/api/arguments.h"
#include "core/api/call.h"
#include "core/device/diagnosis.h"
#include "core/registry/registry.h"
#include "core/trace/range.h"

using namespace polydev::core;

const polydev_api* polydev_get_api() {
#define POLYDEV_ENTRY(name) .name = polydev_##name,
  static constexpr polydev_api kApi = {.size = sizeof(polydev_api),
                                       POLYDEV_FUNCTIONS(POLYDEV_ENTRY)};
#undef POLYDEV_ENTRY
  return &kApi;
}

const char* polydev_version() { return POLYDEV_VERSION; }

const char* polydev_status_name(polydev_status status) { return StatusName(status); }

const char* polydev_last_error() {
  const char* message = "the host is out of memory";
  SafeCall(__func__, [&] { message = ThisThread().last_error.c_str(); });
  return message;
}

polydev_status polydev_backend_count(uint32_t* count) {
  return Call(
      __func__,
      [&] {
        NotNull(count, "count");
        *count = static_cast<uint32_t>(Registry::Get().backends().size());
      },
      count);
}

polydev_status polydev_backend_describe(uint32_t index, polydev_backend_info* info) {
  return Call(__func__, [&] {
    WriteInfo(info, "info", [&] {
      const auto& backends = Registry::Get().backends();
      if (index >= backends.size()) {
        Fail(POLYDEV_INVALID_ARGUMENT, "the index is ", index, ", but there are ",
             Count(backends.size(), "backend"));
      }
      Backend& backend = *backends[index];
      const BackendState& state = backend.Start();
      return polydev_backend_info{.state = state.state,
                                  .name = backend.name().c_str(),
                                  .path = backend.path().c_str(),
                                  .reason = state.reason.c_str(),
                                  .status = state.status,
                                  .device_count = static_cast<uint32_t>(state.devices.size())};
    });
  });
}

polydev_status polydev_diagnose(polydev_fact_visitor visit, void* data) {
  return Call(__func__, [&] {
    NotNull(visit, "visit");
    for (const Fact& fact : Diagnose()) {
      visit(data, fact.section, fact.subject.c_str(), fact.text.c_str(), fact.problem ? 1 : 0);
    }
  });
}

polydev_status polydev_range_begin(const char* name) {
  return SafeCall(__func__, [&] { BeginRange(NotNull(name, "name")); });
}

polydev_status polydev_range_end() { return SafeCall(__func__, EndRange); }

polydev_status polydev_set_interrupt(const polydev_interrupt* interrupt,
                                     polydev_interrupt* previous) {
  return SafeCall(__func__, [&] {
    const polydev_interrupt next = interrupt != nullptr ? *interrupt : polydev_interrupt{};
    if (previous != nullptr) *previous = {ThisThread().interrupt, ThisThread().interrupt_data};
    ThisThread().interrupt = next.check;
    ThisThread().interrupt_data = next.data;
  });
}
