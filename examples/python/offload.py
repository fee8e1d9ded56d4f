"""Packs parameters into one flat buffer, and moves that to pinned memory and back."""

import polydev
from polydev import device

flat = polydev.empty([1024 * 1024 + 1024])
flat[:-1024].reshape([1024, 1024]).fill_(0.5)
flat[-1024:].fill_(-1)

offloaded = flat.pin_memory()
del flat
print("on the device:", device.memory_allocated(), "bytes")

flat = offloaded.to(polydev.get_device())
print("restored:", flat[:1].numpy(), flat[-1:].numpy())
