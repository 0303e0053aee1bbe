"""Full batches from the samples that a pipe's shards have left over at their ends."""

from collections.abc import Sequence

from typedmp._engine import Task
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.fetchers.pipe import Gathered
from typedmp._loader.plan import PIPE, EpochPlan
from typedmp._random import mix


def gathering_tasks(plan: EpochPlan, states: Sequence[ShardState]) -> list[Task]:
    """All are for one shard, so that they are answered in order."""
    samples = [sample for state in states for sample in state.leftovers or ()]
    shard = next((number for number, state in enumerate(states) if state.leftovers), 0)
    given, size = sum(state.leftovers_given or 0 for state in states), plan.batch_size
    key = mix(plan.samples_key, PIPE, plan.ranks.rank)
    return [
        Task(shard, Gathered(samples[start : start + size], mix(key, given + start)))
        for start in range(0, len(samples) - (size - 1 if plan.drop_last else 0), size)
    ]


def with_gathered_samples(states: Sequence[ShardState]) -> list[ShardState]:
    """The states, each with its own part of the gathered samples, so that any rank can go on."""
    rest, counted = sum(state.gathered for state in states), list[ShardState]()
    for state in states:
        if own := min(rest, len(state.leftovers or ())):
            state = state._replace(leftovers_given=(state.leftovers_given or 0) + own)
        rest -= own
        counted.append(state)
    return counted
