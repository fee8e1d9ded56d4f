"""Allocates as a training loop with growing batches does, and plots that."""

import polydev
from polydev import device

with device.allocate_record_guard(True):
    weights = [polydev.empty([512, 512]) for _ in range(24)]
    for step in range(12):
        rows = 64 * (step % 6 + 2)
        activations = [polydev.zeros([rows, 64 << layer % 6]) for layer in range(48)]
        while activations:
            gradient = polydev.empty_like(activations.pop()).fill_(1)
            device.synchronize()
        if step == 5:
            device.empty_cache()

device.memory_summary()
print(f"peak {device.max_memory_allocated() >> 20} MiB")
print(device.allocate_record_table(), device.allocate_record_plot())
