// One rank's connections to all others.
#ifndef POLYDEV_BACKENDS_GLOO_MESH_H_
#define POLYDEV_BACKENDS_GLOO_MESH_H_

#include <gloo/transport/device.h>
#include <polydev/collective_types.h>
#include <memory>
#include <optional>
#include <vector>
#include "backends/gloo/channel.h"
#include "backends/gloo/forks.h"

namespace polydev::backend::gloo {

// A TCP connection, with a Channel over it, to each other rank of a group. Only Gloo's transport is
// used; the collective algorithms are the core's.
class Mesh {
 public:
  Mesh() = default;
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;
  ~Mesh();

  // Every rank calls this. `largest` is the size of the largest message.
  void Connect(const polydev_bootstrap& bootstrap, size_t largest);
  Channel& channel(uint32_t peer) const { return *channels_.at(peer); }

 private:
  // Opens a listener for each peer, and returns the announcement that tells the peers of them.
  std::vector<char> Listen(const polydev_bootstrap& bootstrap);

  std::shared_ptr<::gloo::transport::Device> device_;
  std::shared_ptr<::gloo::transport::Context> context_;
  std::vector<std::unique_ptr<Channel>> channels_;  // This rank's own is null.
  std::optional<ClosedInChildren> closed_in_children_;
};

}  // namespace polydev::backend::gloo

#endif  // POLYDEV_BACKENDS_GLOO_MESH_H_
