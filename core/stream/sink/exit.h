// What becomes of queued work when the process exits.
//
// By then `main` may have returned, and its variables are gone. So work that borrows from the
// program must not run any more: its host functions, and operations on memory that it owns. A
// worker drops such an operation, and the rest of its stream with it. All other work finishes, for
// 2 s at most. Other ranks may depend on a collective, so if the program is ending well, a queued
// collective gets up to POLYDEV_TIMEOUT. A driver cannot give work back, so if one holds borrowed
// memory the process ends without waiting, which gives that work the least time to do harm.
//
// Nothing is lost in silence: dropped work is logged, and so is each error that nobody has read.
#ifndef POLYDEV_CORE_STREAM_SINK_EXIT_H_
#define POLYDEV_CORE_STREAM_SINK_EXIT_H_

#include "core/device/device.h"

namespace polydev::core {

// Has the above happen at exit. Call it whenever a stream is made.
void FinishQueuesAtExit();

// Says whether the latest wait for a whole device ran out of time or was interrupted. If so, the
// program has waited as long as it wanted to, and exit does not wait long again.
void NoteWaitForDevice(const Device& device, bool gave_up);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_SINK_EXIT_H_
