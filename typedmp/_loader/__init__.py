"""`DataLoader`: its options, a source for each kind of dataset, its workers and its checkpoints."""

from typedmp._loader.annotations import AddedKeywords, Batches, LoaderOptions
from typedmp._loader.checkpoint.format import read as read_state
from typedmp._loader.checkpoint.format import write as write_state
from typedmp._loader.checkpoint.own_state import (
    FAILURE,
    keeps_state,
    reopen,
    restore,
    snapshot,
    snapshot_from_plain,
    snapshot_to_plain,
)
from typedmp._loader.checkpoint.plain import from_plain, to_plain
from typedmp._loader.checkpoint.position import Progress
from typedmp._loader.checks.replay import ReplayDiffers, cannot_resume
from typedmp._loader.core import LoaderCore, set_options, state_of
from typedmp._loader.epoch_numbers import listeners, sampler_listeners
from typedmp._loader.epoch_numbers import put_back as put_back_epochs
from typedmp._loader.epoch_numbers import read as read_epochs
from typedmp._loader.fetchers.retrying import pause_after
from typedmp._loader.iterator import LoaderIterator
from typedmp._loader.loader import DataLoader
from typedmp._loader.options import Options, kind_of, seeds_a_process
from typedmp._loader.sources.kinds import check as check_options
from typedmp._loader.sources.sampling import is_foreign
from typedmp._loader.variables.search import Variables, containers_of
from typedmp._loader.variables.trial import DependsOnEarlierCalls, copy_of_item
from typedmp._loader.variables.values import mark_of as mark_of_variable
from typedmp._loader.variables.watch import trial_of

__all__ = [
    "FAILURE",
    "AddedKeywords",
    "Batches",
    "DataLoader",
    "DependsOnEarlierCalls",
    "LoaderCore",
    "LoaderIterator",
    "LoaderOptions",
    "Options",
    "Progress",
    "ReplayDiffers",
    "Variables",
    "cannot_resume",
    "check_options",
    "containers_of",
    "copy_of_item",
    "from_plain",
    "is_foreign",
    "keeps_state",
    "kind_of",
    "listeners",
    "mark_of_variable",
    "pause_after",
    "put_back_epochs",
    "read_epochs",
    "read_state",
    "reopen",
    "restore",
    "sampler_listeners",
    "seeds_a_process",
    "set_options",
    "snapshot",
    "snapshot_from_plain",
    "snapshot_to_plain",
    "state_of",
    "to_plain",
    "trial_of",
    "write_state",
]
