"""Moves PyTorch's relu onto the device.

c++ -shared -fPIC -I PACKAGE/include torch_relu.cc -o relu.so && python torch_relu.py sim ./relu.so
"""

import ctypes
import sys

import torch

import polydev.torch

backend, library = sys.argv[1], ctypes.CDLL(sys.argv[2])
library.relu.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
device = polydev.torch.register(backend)


def relu(values: torch.Tensor) -> torch.Tensor:
    """Queues the vendor's kernel, which takes only float32."""
    if values.dtype != torch.float32 or values.numel() == 0:
        return values.clamp_min(0)
    values = values.contiguous()
    results = torch.empty_like(values)
    place = f"{backend}:{values.device.index}".encode()
    if library.relu(place, values.data_ptr(), results.data_ptr(), values.numel()) != 0:
        raise RuntimeError("the device's relu failed")
    return results


torch.library.impl("aten::relu", "PrivateUse1", relu)
print(torch.relu(torch.tensor([-1.0, 2.0], device=device)).tolist())
