"""A pipe for every step that the first release had. Never change one: states were saved from them.

The file steps read what `write_files` puts in the current folder.
"""

import gzip
import io
import json
import tarfile
import zipfile
from functools import partial
from pathlib import Path

from tests.release.loaders import WORKERS, loader, with_draws
from typedmp import pipes

N = pipes.IterableWrapper(range(17))
MIXED = N.shuffle(buffer_size=4)
TABLE = pipes.SequenceWrapper(range(14))


def write_files():
    for number in range(7):
        Path(f"{number}.json").write_text(json.dumps({"file": number}))
    for name in "ab":
        rows = range(7)
        Path(f"{name}.txt").write_bytes("".join(f"{name} {row}\n" for row in rows).encode())
        Path(f"{name}.csv").write_text("file,row\n" + "".join(f"{name},{row}\n" for row in rows))
        Path(f"{name}.jsonl").write_text("".join(json.dumps([name, row]) + "\n" for row in rows))
        Path(f"{name}.gz").write_bytes(gzip.compress(Path(f"{name}.txt").read_bytes()))
        members = {f"{name}{row}.{end}": b"%d" % row for row in range(4) for end in ("cls", "raw")}
        with tarfile.open(f"{name}.tar", "w") as tar, zipfile.ZipFile(f"{name}.zip", "w") as zipped:
            for member, content in members.items():
                entry = tarfile.TarInfo(member)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
                zipped.writestr(member, content)


def opened(mask, mode="r"):
    return pipes.FileLister(".", mask).open_files(mode)


def base_name(path):
    return Path(path).name


def contents(pair):
    return base_name(pair[0]), pair[1].read()


def without_key(sample):
    return sample[".cls"].read(), base_name(sample["__key__"])


def second(pair):
    return pair[1]


def third_of(number):
    return number % 3


def pair(number):
    return number, -number


def running_sum(numbers):
    total = 0
    for number in numbers:
        total += number
        yield total


class Squares(pipes.IterDataPipe):
    def __iter__(self):
        return (number * number for number in range(13))


class Doubled(pipes.IterDataPipe):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        return (2 * number for number in self.source)


class Counter(pipes.IterDataPipe):
    count = 0

    def __iter__(self):
        while self.count < 13:
            self.count += 1
            yield self.count

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


def joined(branches):
    return pipes.IterDataPipe.zip(*branches)


STEPS = {
    "IterableWrapper": lambda: N,
    "SequenceWrapper": lambda: TABLE.to_iter_datapipe(),
    "SampleMultiplexer": lambda: pipes.SampleMultiplexer({N: 2, MIXED.map(pair): 1}),
    "subclass": Squares,
    "subclass with a source": lambda: Doubled(MIXED.sharding_filter()),
    "subclass with state": Counter,
    "map": lambda: N.map(with_draws),
    "map of columns": lambda: N.map(pair).map(abs, 1, -1),
    "starmap": lambda: N.map(pair).starmap(max),
    "map_batches": lambda: N.map_batches(reversed, 5),
    "threadpool_map": lambda: MIXED.threadpool_map(pair, scheduled_tasks=3),
    "flatmap": lambda: pipes.IterableWrapper(range(7)).flatmap(range).map(with_draws),
    "filter": lambda: MIXED.filter(third_of),
    "narrow": lambda: N.narrow(third_of),
    "of_type": lambda: N.concat(N.map(str)).of_type(str),
    "drop_none": lambda: pipes.IterableWrapper([1, None, 2, 3] * 4).drop_none(),
    "enumerate": lambda: MIXED.enumerate(3),
    "apply": lambda: MIXED.apply(running_sum),
    "batch": lambda: MIXED.batch(2, drop_last=True),
    "unbatch": lambda: MIXED.batch(5).unbatch(),
    "bucketbatch": lambda: N.bucketbatch(2, batch_num=2, bucket_num=2, sort_key=sorted),
    "bucketbatch across pools": lambda: N.bucketbatch(2, batch_num=2, use_in_batch_shuffle=False),
    "collate": lambda: N.batch(2).collate(),
    "groupby": lambda: MIXED.groupby(third_of, group_size=2, keep_key=True),
    "shuffle": lambda: N.shuffle(),
    "shuffle with a seed": lambda: N.shuffle(buffer_size=5, seed=9),
    "shuffle after a marker": lambda: N.sharding_filter().shuffle(buffer_size=3),
    "header": lambda: MIXED.header(11),
    "cycle": lambda: MIXED.header(3).cycle(5),
    "set_length": lambda: N.filter(third_of).set_length(11),
    "concat": lambda: N.header(3) + MIXED,
    "zip": lambda: MIXED.zip(N, N.shuffle()),
    "mux": lambda: N.header(7).mux(MIXED),
    "zip_with_iter": lambda: N.zip_with_iter(MIXED, abs),
    "fork": lambda: joined(MIXED.fork(2)),
    "demux": lambda: joined(pipes.IterableWrapper(range(30)).shuffle().demux(3, third_of)),
    "unzip": lambda: joined(MIXED.map(pair).unzip(2)),
    "random_split": lambda: MIXED.random_split({"train": 3, "test": 1}, 4, target="train"),
    "in_memory_cache": lambda: MIXED.in_memory_cache().shuffle(buffer_size=3),
    "prefetch": lambda: MIXED.prefetch(3),
    "pin_memory": lambda: N.pin_memory(),
    "sharding_filter": lambda: MIXED.sharding_filter().map(with_draws),
    "sharding_round_robin_dispatch": lambda: MIXED.sharding_round_robin_dispatch().map(with_draws),
    "to_map_datapipe": lambda: N.map(pair).to_map_datapipe().to_iter_datapipe(),
    "MapDataPipe": lambda: TABLE.map(with_draws),
    "MapDataPipe.batch": lambda: TABLE.concat(TABLE).batch(3),
    "MapDataPipe.shuffle": lambda: TABLE.zip(TABLE).shuffle(),
    "list_files": lambda: pipes.IterableWrapper(["."]).list_files("*.json").map(base_name),
    "open_files": lambda: pipes.FileOpener(pipes.FileLister(".", "*.json")).map(contents),
    "decompress": lambda: opened("*.gz", "b").decompress().readlines(decode=True).map(second),
    "read_from_stream": lambda: opened("*.json").read_from_stream().map(second),
    "read_from_stream in chunks": lambda: opened("*.txt", "b").read_from_stream(5).map(second),
    "readlines": lambda: opened("*.txt").readlines(return_path=False).shuffle(buffer_size=3),
    "parse_csv": lambda: opened("*.csv").parse_csv(),
    "parse_csv_as_dict": lambda: opened("*.csv").sharding_filter().parse_csv_as_dict(),
    "parse_json_files": lambda: opened("*.json").parse_json_files().map(second),
    "parse_jsonl": lambda: opened("*.jsonl").parse_jsonl(),
    "load_from_tar": lambda: opened("*.tar", "b").load_from_tar().map(contents),
    "load_from_zip": lambda: opened("*.zip", "b").load_from_zip().map(contents),
    "webdataset": lambda: opened("*.tar", "b").load_from_tar().webdataset().map(without_key),
}


def _load(pipe, **options):
    return loader(pipe(), 2, seed=5, **options)


PIPE_LOADERS = {
    f"{name} step, {workers}": partial(_load, pipe, **WORKERS[workers])
    for name, pipe in STEPS.items()
    for workers in ("no workers", "persistent")
}
