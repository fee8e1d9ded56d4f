// Pages of private anonymous memory.
//
// The kernel gives a page its memory at the first touch, so a new page is only a permission. One
// that is unmapped keeps its memory in a mapping of its own, from where `mremap` moves it on: that
// is ten times faster than touching a new one. Where the kernel refuses a move, the memory is
// dropped instead, which the table allows.
#include <sys/mman.h>
#include "backends/common/hook.h"
#include "backends/common/host_memory.h"
#include "backends/cpu/hooks.h"

namespace polydev::backend::cpu {
namespace {

struct Page {
  static Page& Of(polydev_plugin_page* handle) { return *reinterpret_cast<Page*>(handle); }

  void* parked = nullptr;  // Its memory while it is not mapped, if it has any.
};

// The source stays mapped, so that no other thread's mmap can land in a reservation.
void* MovePage(void* from, void* to) {
  void* moved = mremap(from, kHostPage, kHostPage,
                       MREMAP_MAYMOVE | MREMAP_DONTUNMAP | (to != nullptr ? MREMAP_FIXED : 0), to);
  return moved != MAP_FAILED ? moved : nullptr;
}

void DropParked(Page& page) {
  if (page.parked != nullptr) UnmapPages(page.parked, kHostPage);
  page.parked = nullptr;
}

polydev_status PageSize(polydev_plugin_device* /*device*/, uint64_t* size) {
  *size = kHostPage;
  return POLYDEV_OK;
}

polydev_status Reserve(polydev_plugin_device* /*device*/, uint64_t size, polydev_address* address) {
  return Guard([&] { *address = AsAddress(ReserveAddresses(size)); });
}

polydev_status Create(polydev_plugin_device* /*device*/, polydev_plugin_page** page) {
  return Guard([&] { *page = reinterpret_cast<polydev_plugin_page*>(new Page); });
}

polydev_status Release(polydev_plugin_device* /*device*/, polydev_plugin_page* page) {
  return Guard([&] {
    DropParked(Page::Of(page));
    delete &Page::Of(page);
  });
}

polydev_status Map(polydev_plugin_device* /*device*/, polydev_address address,
                   polydev_plugin_page* handle) {
  return Guard([&] {
    Page& page = Page::Of(handle);
    OpenPage(AsPointer(address));
    if (page.parked != nullptr) MovePage(page.parked, AsPointer(address));
    DropParked(page);
  });
}

polydev_status SetAccess(polydev_plugin_device* /*device*/, polydev_address /*address*/,
                         uint64_t /*size*/, polydev_plugin_device* /*accessor*/) {
  return POLYDEV_OK;  // The host is the only accessor, and `map` has let it in.
}

polydev_status Unmap(polydev_plugin_device* /*device*/, polydev_address address,
                     polydev_plugin_page* handle) {
  return Guard([&] {
    Page& page = Page::Of(handle);
    page.parked = MovePage(AsPointer(address), nullptr);
    ClosePage(AsPointer(address));
  });
}

}  // namespace

const polydev_virtual_memory_table kVirtualMemoryTable = {
    .size = sizeof kVirtualMemoryTable,
    .page_size = PageSize,
    .reserve = Reserve,
    .unreserve = Free,
    .page_create = Create,
    .page_release = Release,
    .map = Map,
    .set_access = SetAccess,
    .unmap = Unmap,
};

}  // namespace polydev::backend::cpu
