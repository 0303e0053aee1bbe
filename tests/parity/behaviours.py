"""Samplers, datasets, collate functions and subclasses that behave as told, and log each call."""

import json
import os
import tempfile
from collections import defaultdict

import torch
from torch.utils import data

TRAINING_PROCESS = "training process"


class Trace:
    """The calls made in each process, in order. Forked workers write to the same file."""

    def __enter__(self):
        self._descriptor, self._path = tempfile.mkstemp()
        os.close(self._descriptor)
        self._descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        return self

    def __exit__(self, *_):
        os.close(self._descriptor)
        os.unlink(self._path)

    def __call__(self, *event):
        worker = data.get_worker_info()
        where = f"worker {worker.id}" if worker else TRAINING_PROCESS
        os.write(self._descriptor, json.dumps([where, *map(str, event)]).encode() + b"\n")

    def by_process(self):
        calls = defaultdict(list)
        with open(self._path) as lines:
            for where, *event in map(json.loads, lines):
                calls[where].append(" ".join(event))
        return dict(calls)


class Failure(Exception):
    pass


class OnlyNext:
    """An iterator with no `__iter__`. It raises once at `fails_at`, and then goes on."""

    def __init__(self, source):
        self.source, self.place, self.failed = source, 0, False

    def __next__(self):
        source = self.source
        source.trace(source.name, "next")
        if self.place == source.fails_at and not self.failed:
            self.failed = True
            raise Failure
        if self.place >= len(source.items()):  # read afresh, since the loop may change them
            if source.form == "starts over":
                self.place = 0
            raise StopIteration
        self.place += 1
        return source.present(source.items()[self.place - 1])


class FullIterator(OnlyNext):
    def __iter__(self):
        self.source.trace(self.source.name, "iter of the iterator")
        return self


FORMS = ["generator", "iterator", "only next", "starts over", "itself", "itself, used up", "draws"]


class Source:
    """An iterable in one of the FORMS: the base of samplers, batch samplers and streams."""

    def __init__(self, trace, name, values, form, fails_at):
        self.trace, self.name, self.values = trace, name, list(values)
        self.form, self.fails_at = form, fails_at
        self.own = OnlyNext(self)

    def items(self):
        return self.values

    def present(self, item):
        return item

    def __len__(self):
        self.trace(self.name, "len")
        return len(self.values)

    def __iter__(self):
        self.trace(self.name, "iter")
        if self.form == "itself":
            self.own = OnlyNext(self)
        if self.form.startswith("itself"):
            return self
        if self.form == "draws":
            self.trace(self.name, "drew", torch.randint(99, ()))
        if self.form in ("generator", "draws"):
            return self._generate()
        return OnlyNext(self) if self.form == "only next" else FullIterator(self)

    def __next__(self):
        return next(self.own)

    def _generate(self):
        for item in FullIterator(self):
            if self.form == "draws":
                self.trace(self.name, "drew", torch.randint(99, ()))
            yield item


CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "tensor": torch.tensor,
    "iterator": iter,
    "range": lambda indices: range(indices[0], indices[-1] + 1),
    "slice": lambda indices: slice(indices[0], indices[-1] + 1),
}


class BatchSource(Source):
    """A batch sampler whose batches are one of the CONTAINERS, or one list that it refills."""

    def __init__(self, trace, values, form, fails_at, container):
        super().__init__(trace, "batch sampler", values, form, fails_at)
        self.container, self.reused = container, []

    def present(self, item):
        indices = [item, item + 1]
        if self.container != "one list":
            return CONTAINERS[self.container](indices)
        self.reused[:] = indices
        return self.reused


class Stream(Source, data.IterableDataset):
    def items(self):
        worker = data.get_worker_info()
        return self.values[worker.id * 2 :] if worker else self.values


class Rows:
    """A map-style dataset. Its samples show how many came before if it `counts`."""

    def __init__(self, trace, length, fails_at, counts):
        self.trace, self.length, self.fails_at = trace, length, fails_at
        self.step, self.reads = int(counts), 0

    def __len__(self):
        self.trace("dataset len")
        return self.length

    def __getitem__(self, index):
        self.trace("dataset getitem", type(index).__name__, index)
        return self.read(index)

    def read(self, index):
        if index == self.fails_at:
            raise Failure
        self.reads += self.step
        return int(index), self.reads


class BulkRows(Rows):
    def __getitems__(self, indices):
        kind = type(indices).__name__
        indices = range(99)[indices] if isinstance(indices, slice) else list(indices)
        self.trace("dataset getitems", kind, list(indices))
        return [self.read(index) for index in indices]


class BulkTurnedOff(Rows):
    __getitems__ = None


def collate_function(trace, kind):
    def collate(samples):
        trace("collate", type(samples).__name__, samples)
        if kind == "fails" and "3" in str(samples):
            raise Failure
        if kind == "draws":
            return samples, torch.randint(99, ())
        return None if kind == "gives None" else samples

    return None if kind == "default" else collate


def unchanged(base, trace):
    return base


def wraps_iter(base, trace):
    class Loader(base):
        def __iter__(self):
            trace("subclass iter")
            for batch in super().__iter__():
                yield "wrapped", batch

    return Loader


def wraps_get_iterator(base, trace):
    """As PyTorch Geometric's neighbour loaders do."""

    class Tagged:
        def __init__(self, batches):
            self.batches = batches

        def __iter__(self):
            return self

        def __next__(self):
            return self.batches._num_yielded, next(self.batches)

        def _reset(self, loader, first_iter=False):
            trace("subclass reset")
            self.batches._reset(loader, first_iter)

    class Loader(base):
        def _get_iterator(self):
            trace("subclass get_iterator")
            return Tagged(super()._get_iterator())

    return Loader


def replaces_index_sampler(base, trace):
    class EveryOther:
        def __init__(self, inner):
            self.inner = inner

        def __len__(self):
            return 5

        def __iter__(self):
            return (item for number, item in enumerate(self.inner) if number % 2 == 0)

    class Loader(base):
        @property
        def _index_sampler(self):
            return EveryOther(super()._index_sampler)

    return Loader


def keeps_one_iterator(base, trace):
    """As object detectors' "infinite" loaders do, to start their workers only once."""

    class Repeated:
        def __init__(self, inner):
            self.inner = inner

        def __len__(self):
            return 3

        def __iter__(self):
            for _ in range(4):
                yield from self.inner

    class Loader(base):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            name = "sampler" if self.batch_sampler is None else "batch_sampler"
            object.__setattr__(self, name, Repeated(getattr(self, name)))
            self.iterator = super().__iter__()

        def __iter__(self):
            return (batch for _, batch in zip(range(3), self.iterator, strict=False))

    return Loader


def has_our_options_names(base, trace):
    class Loader(base):
        def __init__(self, *args, **kwargs):
            self.seed, self.distributed = 3, "yes"
            super().__init__(*args, **kwargs)
            self.device, self.retries = "meta", None
            trace("attributes", self.seed, self.distributed, self.device, self.retries)

    return Loader


def collates_with_a_method(base, trace):
    class Loader(base):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs | {"collate_fn": self.collate_fn})

        def collate_fn(self, samples):
            return self.batch_size, samples

    return Loader


SUBCLASSES = [
    unchanged,
    wraps_iter,
    wraps_get_iterator,
    replaces_index_sampler,
    keeps_one_iterator,
    has_our_options_names,
    collates_with_a_method,
]
