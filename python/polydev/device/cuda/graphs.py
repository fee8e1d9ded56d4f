"""Graphs under Paddle's names."""

from polydev.device._graph import Graph as CUDAGraph
from polydev.device._graph import is_cuda_graph_supported

__all__ = ["CUDAGraph", "is_cuda_graph_supported"]
