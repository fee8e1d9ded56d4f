#include <algorithm>
#include <array>
#include <cstring>
#include "backends/sim/hooks.h"

namespace polydev::backend::sim {
namespace {

polydev_status Draw(polydev_plugin_device* handle, polydev_plugin_stream* stream,
                    polydev_address address, uint64_t count, const polydev_draw* given,
                    uint32_t flags) {
  return RunWorkHook(handle, stream, Hook::draw, [&](Device& device) {
    CheckFlags(flags);
    const uint64_t size = count * polydev_draw_width(given->kind);
    return [draw = *given, size, to = device.memory().Translate(address, size),
            origin = given->origin != 0 ? device.memory().Translate(given->origin, 16) : nullptr] {
      std::array<uint64_t, 2> start = {draw.seed, 0};
      if (origin) std::memcpy(start.data(), origin.get(), sizeof start);
      for (uint64_t done = 0; done < size; done += sizeof(polydev_drawn)) {
        const polydev_drawn drawn =
            polydev_draw_block(start[0], start[1] + draw.offset + done / sizeof drawn, draw.kind,
                               draw.shift, draw.scale, draw.most);
        std::memcpy(to.get() + done, &drawn, std::min(sizeof drawn, size - done));
      }
    };
  });
}

}  // namespace

const polydev_random_table kRandomTable = {
    .size = sizeof kRandomTable, .kinds = (2 << POLYDEV_DRAW_NORMAL_F64) - 1, .draw = Draw};

}  // namespace polydev::backend::sim
