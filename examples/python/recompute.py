"""Draws a dropout mask again for the backward pass, in place of keeping it."""

import polydev
from polydev import device

before = device.get_rng_state()
forward_mask = polydev.rand([1000]).numpy() > 0.1
later_layer = polydev.randn([1000])

present = device.get_rng_state()
device.set_rng_state(before)
backward_mask = polydev.rand([1000]).numpy() > 0.1
device.set_rng_state(present)
print("the masks are equal:", (forward_mask == backward_mask).all())
