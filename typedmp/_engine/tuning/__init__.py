"""`num_workers="auto"`: the monitor measures, the tuner decides, and the autopilot acts."""
