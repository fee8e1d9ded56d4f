// Choosing the address at which a rank listens for its peers.
#ifndef POLYDEV_BACKENDS_GLOO_ADDRESS_H_
#define POLYDEV_BACKENDS_GLOO_ADDRESS_H_

#include <polydev/collective_types.h>
#include <string>

namespace polydev::backend::gloo {

// Returns the bootstrap's address, unless the peers could not reach it. Every rank must call this.
//
// Ranks that met through a store know only their host's name, which may not resolve, or may resolve
// to a loopback address as it does on Debian. The ranks then compare their hosts' IPv4 interfaces,
// and each takes the one whose subnet holds the most other hosts.
std::string ChooseAddress(const polydev_bootstrap& bootstrap);

}  // namespace polydev::backend::gloo

#endif  // POLYDEV_BACKENDS_GLOO_ADDRESS_H_
