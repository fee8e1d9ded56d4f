// How the allocator's cost grows with the number of buffers, free blocks, streams, pools and
// graphs.
#ifndef POLYDEV_TOOLS_BENCH_ALLOCATOR_SCALE_H_
#define POLYDEV_TOOLS_BENCH_ALLOCATOR_SCALE_H_

namespace polydev::bench {

void AddAllocatorScaleFigures();

}  // namespace polydev::bench

#endif  // POLYDEV_TOOLS_BENCH_ALLOCATOR_SCALE_H_
