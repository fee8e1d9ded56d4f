// Streams, which are immediate command lists, and their events.
#ifndef POLYDEV_BACKENDS_LEVEL_ZERO_STREAM_H_
#define POLYDEV_BACKENDS_LEVEL_ZERO_STREAM_H_

#include <memory>
#include "backends/common/driver/objects.h"
#include "backends/level_zero/card.h"
#include "backends/level_zero/context.h"

namespace polydev::backend::level_zero {

// The card and the context must outlive them. `exposed` means that others queue work on the list
// too.
std::unique_ptr<driver::Stream> MakeStream(const Card& card, Context& context,
                                           ze_command_list_handle_t list, bool owned, bool exposed);
std::shared_ptr<driver::Event> WrapEvent(const Card& card, Context& context,
                                         ze_event_handle_t event, bool owned);

}  // namespace polydev::backend::level_zero

#endif  // POLYDEV_BACKENDS_LEVEL_ZERO_STREAM_H_
