#include "backends/gloo/mesh.h"

#include <gloo/transport/tcp/device.h>
#include <algorithm>
#include <csignal>
#include "backends/common/hook.h"
#include "backends/gloo/address.h"

namespace polydev::backend::gloo {
namespace {

// A rank's announcement has two parts: the text of its failure, if any, and for each peer the
// address that listens for that peer, preceded by one byte for its size.
constexpr size_t kTextSize = 256;
constexpr size_t kAddressSize = 256;

// Blocks all signals for the threads that start meanwhile. Gloo's writes can raise SIGPIPE, and the
// program's own signals belong to the program's threads.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

Mesh::~Mesh() {
  for (const auto& channel : channels_) {
    if (channel) channel->Stop();
  }
  for (int peer = 0; context_ && peer < context_->size; ++peer) {
    if (const auto& pair = context_->getPair(peer)) pair->close();
  }
}

std::vector<char> Mesh::Listen(const polydev_bootstrap& bootstrap) {
  std::vector<char> told(kTextSize + bootstrap.rank_count * kAddressSize);
  const std::string own_address = ChooseAddress(bootstrap);
  try {
    const SignalsBlocked blocked;
    ::gloo::transport::tcp::attr where;
    where.hostname = own_address;
    device_ = ::gloo::transport::tcp::CreateDevice(where);
    context_ = device_->createContext(static_cast<int>(bootstrap.rank),
                                      static_cast<int>(bootstrap.rank_count));
    // All ranks are there, so a connection that takes longer will not come.
    context_->setTimeout(std::chrono::milliseconds(
        std::min<uint64_t>(bootstrap.timeout_ns / 1'000'000, 30'000) + 1));
    for (int peer = 0; peer < context_->size; ++peer) {
      if (peer == context_->rank) continue;
      const std::vector<char> address = context_->createPair(peer)->address().bytes();
      if (address.size() >= kAddressSize) throw std::length_error("an address is too long");
      char* slot = &told[kTextSize + peer * kAddressSize];
      *slot = static_cast<char>(address.size());
      std::ranges::copy(address, slot + 1);
    }
  } catch (const std::exception& error) {
    ("cannot listen on " + own_address + " (set POLYDEV_ADDRESS): " + error.what())
        .copy(told.data(), kTextSize - 1);
  }
  return told;
}

void Mesh::Connect(const polydev_bootstrap& bootstrap, size_t largest) {
  const std::vector<char> told = Listen(bootstrap);
  std::vector<char> all(told.size() * bootstrap.rank_count);
  if (const polydev_status status =
          bootstrap.all_gather(bootstrap.data, told.data(), all.data(), told.size()))
    throw Failure(status, "the ranks' exchange has failed");
  for (size_t rank = 0; rank < bootstrap.rank_count; ++rank) {
    if (const char* text = &all[rank * told.size()]; *text != '\0')
      throw Failure(POLYDEV_FAILED, "the rank at position " + std::to_string(rank) + " " + text);
  }
  std::set<std::string> own_ends;
  for (int peer = 0; peer < context_->size; ++peer) {
    if (peer == context_->rank) continue;
    const char* slot = &all[peer * told.size() + kTextSize + context_->rank * kAddressSize];
    context_->getPair(peer)->connect({slot + 1, slot + 1 + static_cast<uint8_t>(*slot)});
    own_ends.insert(context_->getPair(peer)->address().str());
  }
  closed_in_children_.emplace(own_ends);
  const SignalsBlocked blocked;
  for (int peer = 0; peer < context_->size; ++peer)
    channels_.push_back(peer != context_->rank ? std::make_unique<Channel>(*context_, peer, largest)
                                               : nullptr);
}

}  // namespace polydev::backend::gloo
