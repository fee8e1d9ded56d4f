// The plugin that carries messages between hosts, through Gloo. It offers no devices.

#include <polydev/tables/transport.h>
#include <string_view>
#include "backends/common/hook.h"
#include "backends/gloo/mesh.h"

struct polydev_plugin_mesh : polydev::backend::gloo::Mesh {};

namespace polydev::backend::gloo {
namespace {

using MeshHandle = polydev_plugin_mesh*;

polydev_status Connect(polydev_plugin_context* /*context*/, const polydev_bootstrap* bootstrap,
                       uint64_t largest, MeshHandle* mesh) {
  return Guard([&] {
    auto made = std::make_unique<polydev_plugin_mesh>();
    made->Connect(*bootstrap, largest);
    *mesh = made.release();
  });
}

constexpr polydev_transport_table kTable = {
    .size = sizeof kTable,
    .connect = Connect,
    .close = [](MeshHandle mesh) { return Guard([&] { delete mesh; }); },
    .send =
        [](MeshHandle mesh, uint32_t peer, const void* message, uint64_t size) {
          return Guard([&] { return mesh->channel(peer).Send(message, size); });
        },
    .receive =
        [](MeshHandle mesh, uint32_t peer, const void** message) {
          return Guard([&] { return mesh->channel(peer).Receive(message); });
        },
    .drop = [](MeshHandle mesh,
               uint32_t peer) { return Guard([&] { mesh->channel(peer).Drop(); }); },
    .flush = [](MeshHandle mesh,
                uint32_t peer) { return Guard([&] { return mesh->channel(peer).Flush(); }); },
};

polydev_status Init(const polydev_host* host, polydev_plugin_context** /*context*/,
                    uint32_t* count) {
  SetHost(host);
  *count = 0;
  return POLYDEV_OK;
}

const void* GetTable(polydev_plugin_context* /*context*/, uint32_t ordinal, const char* name) {
  return ordinal == POLYDEV_NO_DEVICE && std::string_view(name) == POLYDEV_TABLE_TRANSPORT
             ? &kTable
             : nullptr;
}

constexpr polydev_plugin kPlugin = {.size = sizeof kPlugin,
                                    .name = "gloo",
                                    .init = Init,
                                    .get_table = GetTable,
                                    .device_class = POLYDEV_CLASS_NONE};

}  // namespace
}  // namespace polydev::backend::gloo

const polydev_plugin* polydev_plugin_v1() { return &polydev::backend::gloo::kPlugin; }
