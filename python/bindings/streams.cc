// Streams and events.

#include "python/bindings/module.h"

namespace polydev::python {
namespace {

Stream OrCurrent(const std::optional<Stream>& stream, Device device) {
  return stream ? *stream : Stream::Current(device);
}

}  // namespace

void BindStreams(nb::module_& module) {
  nb::class_<Stream> stream(module, "Stream", "A queue of work that runs in order on one device.");
  nb::class_<PlacedEvent>(module, "Event",
                          "A point in a stream. Until it is recorded it counts as complete.")
      .def(
          "__init__",
          [](PlacedEvent* self, const DeviceLike& device, bool enable_timing) {
            new (self) PlacedEvent{Event::Create(enable_timing ? POLYDEV_EVENT_TIMING : 0),
                                   Resolve(device)};
          },
          "device"_a = nb::none(), "enable_timing"_a = false)
      .def(
          "record",
          [](const PlacedEvent& self, const std::optional<Stream>& on) {
            Unlocked([&] { OrCurrent(on, self.device).Record(self.event); });
          },
          "stream"_a = nb::none(),
          "Makes it stand for the stream's work so far; by default the current stream of its "
          "device.")
      .def(
          "query", [](const PlacedEvent& self) { return self.event.Query(); },
          "Whether that work has ended.")
      .def(
          "synchronize",
          [](const PlacedEvent& self) { Unlocked([&] { self.event.Synchronize(WaitLimit()); }); },
          "Waits for that work, and raises its error.")
      .def(
          "elapsed_time",
          [](const PlacedEvent& self, const PlacedEvent& end) {
            return Unlocked([&] {
              if (!end.event.TimeSince(self.event)) {
                self.event.Synchronize(WaitLimit());
                end.event.Synchronize(WaitLimit());
              }
              return std::chrono::duration<double, std::milli>(
                         end.event.TimeSince(self.event).value_or(Timeout()))
                  .count();
            });
          },
          "end_event"_a,
          "The milliseconds until another event. It waits for both, which need enable_timing.");

  stream
      .def(
          "__init__",
          [](Stream* self, const DeviceLike& device, int priority) {
            if (priority != 1 && priority != 2)
              Refuse("the priority is " + std::to_string(priority) +
                     "; expected 1 (high) or 2 (normal)");
            new (self) Stream(Unlocked([of = Resolve(device), priority] {
              return Stream::Create(
                  of, priority == 1 ? POLYDEV_PRIORITY_HIGH : POLYDEV_PRIORITY_NORMAL);
            }));
          },
          "device"_a = nb::none(), "priority"_a = 2, "The priority is 1 (high) or 2 (normal).")
      .def(
          "wait_event",
          [](const Stream& self, const PlacedEvent& event) {
            Unlocked([&] { self.Wait(event.event); });
          },
          "event"_a, "Holds its later work until the event completes.")
      .def(
          "wait_stream",
          [](const Stream& self, const Stream& other) { Unlocked([&] { self.Wait(other); }); },
          "stream"_a, "Holds its later work until the other's present work has ended.")
      .def(
          "record_event",
          [](const Stream& self, const nb::typed<nb::object, std::optional<PlacedEvent>>& event)
              -> nb::typed<nb::object, PlacedEvent> {
            nb::object result = event.is_none()
                                    ? nb::cast(PlacedEvent{Event::Create(), self.device()})
                                    : nb::object(event);
            if (!nb::isinstance<PlacedEvent>(result)) throw nb::type_error("expected an Event");
            Unlocked([&self, &recorded = nb::cast<PlacedEvent&>(result)] {
              self.Record(recorded.event);
            });
            return result;
          },
          "event"_a = nb::none(), "Records an event, or a new one, and returns it.")
      .def("query", &Stream::Query, "Whether all of its work has ended.")
      .def(
          "synchronize",
          [](const Stream& self) { Unlocked([&] { self.Synchronize(WaitLimit()); }); },
          "Waits for its work, then raises and clears that work's error.")
      .def("is_capturing", &Stream::capturing, "Whether its work goes into a graph.")
      .def_prop_ro(
          "place", [](const Stream& self) { return Place{self.device()}; }, "Its device.")
      .def_prop_ro(
          "native", [](const Stream& self) { return reinterpret_cast<uintptr_t>(self.native()); },
          "The vendor's own handle.")
      .def(
          "__eq__",
          [](const Stream& self, nb::handle other) {
            return nb::isinstance<Stream>(other) && nb::cast<const Stream&>(other) == self;
          },
          "other"_a.none())
      .def("__hash__", [](const Stream& self) { return reinterpret_cast<uintptr_t>(self.get()); })
      .def("__repr__", [](const Stream& self) { return "Stream(" + self.device().name() + ")"; });

  module.def(
      "current_stream",
      [](const DeviceLike& device) {
        return Unlocked([of = Resolve(device)] { return Stream::Current(of); });
      },
      "device"_a = nb::none(), "This thread's current stream on a device.");
  module.def(
      "swap_stream",
      [](const Place& place, const std::optional<Stream>& next) {
        polydev_stream* previous = nullptr;
        Check(
            Api().stream_set_current(place.device.get(), next ? next->get() : nullptr, &previous));
        return previous != nullptr ? std::optional(Stream::Adopt(previous)) : std::nullopt;
      },
      "place"_a, "stream"_a.none());
}

}  // namespace polydev::python
