// How private pools get memory from the main heap, and give it back.
//
// A pool, which is what a graph allocates from, asks the driver for nothing. It borrows blocks that
// no work uses from the main heap. They keep their place among the main heap's blocks and only
// change owner. So a pool costs what it holds, a capture can use the memory that is cached, and a
// released pool's memory serves the next request without a driver call, which a capture would bar.
//
// Every function here needs the arena's lock.
#ifndef POLYDEV_CORE_ALLOCATOR_LOANS_H_
#define POLYDEV_CORE_ALLOCATOR_LOANS_H_

#include <cstdint>
#include <optional>
#include "core/allocator/arena.h"
#include "core/allocator/placement.h"

namespace polydev::core {

// How much to borrow for a block of `size`: at most twice that, and at most 2 MiB more.
uint64_t LoanFor(uint64_t size);

// Finds the main heap's vacant addresses that would lengthen one of the pool's free blocks to
// `size`. A pool that grows in place stays in one piece, and so can merge what it frees. `cache` is
// the pool's cache for the asking stream.
std::optional<Placement> FindExtension(Heap& main, Cache& cache, uint64_t size, uint64_t page_size);

// Makes a claimed block of the main heap free memory of the pool that `cache` belongs to.
void Lend(Arena& arena, Block& loan, Cache& cache) noexcept;

// Moves a pool whose handle and buffers are all gone to `arena.abandoned`.
void Abandon(Arena& arena, Heap& pool) noexcept;

// Gives all blocks of an abandoned pool back to the main heap.
void Repay(Heap& pool, Heap& main);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_LOANS_H_
