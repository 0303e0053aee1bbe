"""One short test of each thing that differs between operating systems.

They use the platform's own start method, and nothing that only Linux has, so that they also run
under `make windows` and `make macos`. A spawned process takes seconds to import torch: each test
starts as few as it can.
"""
