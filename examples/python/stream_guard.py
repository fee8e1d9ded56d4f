"""Fills a tensor on a second stream, and times that."""

import polydev
from polydev import device

side = device.Stream()
start, end = device.Event(enable_timing=True), device.Event(enable_timing=True)
with device.stream_guard(side):
    start.record()
    values = polydev.full([1 << 20], 7, "int32")
    end.record()
device.current_stream().wait_stream(side)
print(f"filled with {values.numpy()[-1]} in {start.elapsed_time(end):.3f} ms")
