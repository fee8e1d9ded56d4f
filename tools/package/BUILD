exports_files(["polydev-report"])
