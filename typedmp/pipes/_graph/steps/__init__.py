"""The nodes: one for each step of a pipe, or for each part of a step."""
