workspace(name = "polydev")
