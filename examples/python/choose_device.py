"""Lists the devices, and works on one: python choose_device.py [PLACE]."""

import sys

import polydev

for name in polydev.device.get_available_device():
    properties = polydev.device.get_device_properties(name)
    print(f"{name}: {properties.name}, {properties.total_memory >> 20} MiB")

if len(sys.argv) > 1:
    polydev.set_device(sys.argv[1])
print(polydev.to_tensor([[1, 2], [3, 4]]))
with polydev.device_guard("cpu"):
    print(polydev.zeros([2]))
