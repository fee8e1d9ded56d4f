#include "core/allocator/page_range.h"

#include <algorithm>

namespace polydev::core {

PageRange::PageRange(Device& device, uint64_t size, uint64_t page_size)
    : device_(device), size_(size), page_size_(page_size) {
  device.Check(table().reserve(device.handle(), size, &address_), "reserve");
  if (address_ == 0 || address_ % page_size != 0) {
    device.CleanUp("unreserve",
                   [&](auto* owner) { return table().unreserve(owner, address_, size); });
    device.Fail(POLYDEV_FAILED, "the hook reserve gave the address ", FormatHex(address_),
                ", where no page can start");
  }
}

void PageRange::Unreserve() {
  device_.Check(table().unreserve(device_.handle(), address_, size_), "unreserve");
}

std::vector<uint64_t> PageRange::MappedButNotReady() const {
  std::vector<uint64_t> addresses;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i].state == State::kMapped) addresses.push_back(address_ + i * page_size_);
  }
  return addresses;
}

std::vector<Interval> PageRange::Runs(Interval part, bool ready) const {
  std::vector<Interval> runs;
  if (ready) part.end = std::min(part.end, address_ + slots_.size() * page_size_);
  for (uint64_t page = part.begin - part.begin % page_size_; page < part.end; page += page_size_) {
    if (IsReady(page) != ready) continue;
    if (runs.empty() || runs.back().end != page) runs.push_back({page, page});
    runs.back().end += page_size_;
  }
  return runs;
}

void PageRange::Map(uint64_t address, polydev_plugin_page* page) {
  if (IndexOf(address) >= slots_.size()) slots_.resize(IndexOf(address) + 1);
  device_.Check(table().map(device_.handle(), address, page), "map");
  slots_[IndexOf(address)] = {page, State::kMapped};
  ++mapped_;
}

polydev_plugin_page* PageRange::Unmap(uint64_t address) {
  Slot& slot = slots_[IndexOf(address)];
  device_.Check(table().unmap(device_.handle(), address, slot.page), "unmap");
  slot.state = State::kAbsent;
  --mapped_;
  return slot.page;
}

void PageRange::MakeReady(Interval pages, std::span<Device* const> peers) {
  SetAccess(pages, device_);
  for (Device* peer : peers) {
    if (!peer->lost()) SetAccess(pages, *peer);
  }
  for (size_t i = IndexOf(pages.begin); i < IndexOf(pages.end); ++i)
    slots_[i].state = State::kReady;
}

void PageRange::SetAccess(Interval pages, Device& accessor) {
  device_.Check(table().set_access(device_.handle(), pages.begin, pages.size(), accessor.handle()),
                "set_access");
}

}  // namespace polydev::core
