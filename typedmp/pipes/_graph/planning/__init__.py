"""Where a pipe is split, for a given number of shards.

`survey` looks at the files, once an epoch. `Plan` then makes the graph that the shards run, from
the user's graph, the survey and the number of shards alone, so it is the same in every process.
"""

from typedmp.pipes._graph.planning.plan import Plan
from typedmp.pipes._graph.planning.survey import Survey, survey

__all__ = ["Plan", "Survey", "survey"]
