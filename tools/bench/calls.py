"""Prints the nanoseconds of one of python.cc's calls, from Python."""

import sys
import timeit

import polydev

polydev.set_device("cpu")
names = {
    "polydev": polydev,
    "stream": polydev.device.current_stream(),
    "event": polydev.device.Event(),
    "a": polydev.zeros([16]),
    "b": polydev.zeros([16]),
}
timer = timeit.Timer(sys.argv[1], polydev.device.synchronize, globals=names)
print(sorted(timer.repeat(101, 1000))[50] * 1e6)
