"""Captures a draw and a copy once, and replays them."""

import polydev

polydev.device.manual_seed(7)
result = polydev.empty([3])
with polydev.device.Graph() as graph:
    result.copy_(polydev.rand([3]))
for _ in range(2):
    graph.replay()
    print(result.numpy())
print(graph.print_to_dot_files("graphs"))
