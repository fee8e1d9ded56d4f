#include "core/stream/observation/observation.h"

#include "core/base/thread_state.h"
#include "core/stream/observation/tracer.h"

namespace polydev::core {

void observation_internal::Ended(const Precedence& work) {
  if (work) Validator::Get().SeenByHost(work);
  if (Tracing()) Tracer::Get().Collect();
}

void observation_internal::WaitOnHost(const Precedence& work, const Deadline& deadline,
                                      const std::function<void()>& wait) {
  const auto trace = [&](const char* note) {
    if (!Tracing()) return;
    TraceFile::Get().Slice(TraceTrack::OfThisThread(), ThisThread().call.load(), deadline.start(),
                           Clock::now(), {.note = note});
  };
  Ended({});  // If this wait hangs and the job is killed, the trace has what came before.
  try {
    wait();
  } catch (const Error& error) {
    trace(error.what());
    Ended({});
    throw;
  }
  trace("");
  Ended(work);
}

void ObserveRelease(const StreamId& stream) noexcept {
  if (Validating()) Validator::Get().Released(stream);
  if (Tracing()) Tracer::Get().Released(stream);
}

}  // namespace polydev::core
