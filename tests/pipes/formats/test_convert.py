import dataclasses
import datetime
import enum
import io
import json
import pickle
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, NotRequired, TypedDict

import msgspec
import numpy as np
import pytest
import torch

from typedmp import DataLoader
from typedmp.pipes import FileLister, FormatError, IterableWrapper

from .helpers import parquet_bytes


@dataclasses.dataclass
class AsClass:
    name: str
    count: int
    price: float | None


class AsTuple(NamedTuple):
    name: str
    count: int
    price: float | None


class AsDict(TypedDict):
    name: str
    count: int
    price: float | None


every_type = pytest.mark.parametrize("kind", [AsClass, AsTuple, AsDict])
every_format = pytest.mark.parametrize("form", ["csv", "headless", "jsonl", "parquet"])
RECORDS = [{"name": "007", "count": 1, "price": 1.5}, {"name": "", "count": 2, "price": None}]


def saved_as(folder, form, records):
    path, names = folder / "file", list(records[0])
    files = FileLister(path).open_files()
    if form == "parquet":
        path.write_bytes(parquet_bytes({name: [each[name] for each in records] for name in names}))
        return files.parse_parquet()
    if form == "jsonl":
        path.write_text("".join(json.dumps(each) + "\n" for each in records))
        return files.parse_jsonl()
    rows = [names] * (form == "csv") + [each.values() for each in records]
    path.write_text("".join(",".join(str(v).replace("None", "") for v in r) + "\n" for r in rows))
    return files.parse_csv_as_dict() if form == "csv" else files.parse_csv()


def one(kind, record):
    [row] = IterableWrapper([record]).convert(kind)
    return row


@every_type
@every_format
def test_every_format_gives_the_same_rows(tmp_path, kind, form):
    pipe = pickle.loads(pickle.dumps(saved_as(tmp_path, form, RECORDS).convert(kind)))
    assert repr(list(pipe)) == repr([kind(**each) for each in RECORDS])


@every_type
@every_format
def test_an_error_names_the_file_the_record_and_the_field(tmp_path, kind, form):
    records = [RECORDS[0], {"name": "jam", "count": 2.5, "price": 1.0}]
    place = {"csv": "line 3", "parquet": "row 2"}.get(form, "line 2")
    with pytest.raises(FormatError, match=f"file.* {place}.*'jam'.*field 'count'.*Expected `int`"):
        list(saved_as(tmp_path, form, records).convert(kind))


@every_type
@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"name": "a", "price": 1}, "missing required field `count`"),
        ({"name": 1, "count": 1, "price": 1}, "field 'name'"),
        (["a", "1", "1", "1"], "4 values"),
        ({"name": "a", "Count": 1, "COUNT": 2, "price": 1}, "any of the columns"),
        *[(["a", count, "1"], "field 'count'") for count in ("", "1,200", "1_2", True, "1e30")],
        *[(["a", "1", price], "field 'price'") for price in ("1,5", "n/a", "3 kg")],
    ],
)
def test_what_does_not_fit_is_refused(kind, record, message):
    with pytest.raises(ValueError, match=f"does not fit {kind.__name__}: .*{message}"):
        one(kind, record)


@every_type
def test_columns_and_numbers_as_people_write_them(kind):
    record = {"Price ": " .5", "other": "x", "NAME": " a", "count": "012.0"}
    assert one(kind, record) == kind(name=" a", count=12, price=0.5)
    assert one(kind, ["a", str(2**60 + 1), "1e3"]) == kind(name="a", count=2**60 + 1, price=1000)


class Label(enum.IntEnum):
    CAT = 1


class Rich(NamedTuple):
    flag: bool
    day: datetime.date
    label: Label
    fold: Literal[1, 2]
    path: Path
    tokens: np.ndarray
    weights: torch.Tensor
    parts: list[AsTuple]
    size: Annotated[int, msgspec.Meta(gt=0)] = 7
    note: str = "none"


def test_other_field_types():
    record = {"flag": "TRUE", "day": "2024-01-31", "label": "1", "fold": "2", "path": "a/b"}
    record |= {"tokens": [1, 2], "weights": [0.5], "parts": RECORDS}
    row = one(Rich, record)
    assert row[:5] == (True, datetime.date(2024, 1, 31), Label.CAT, 2, Path("a/b"))
    assert (row.tokens.tolist(), row.weights.tolist()) == ([1, 2], [0.5])
    assert row[7:] == ([AsTuple(**each) for each in RECORDS], 7, "none")
    for field, value in {"day": "01/02/2024", "size": "0", "flag": "maybe", "tokens": "1"}.items():
        with pytest.raises(ValueError, match=f"field '{field}'"):
            one(Rich, record | {field: value})


class Tree(TypedDict):
    value: int
    children: NotRequired[list["Tree"]]


def test_a_type_may_hold_itself():
    assert one(Tree, {"value": "1", "children": [{"value": 2}]})["children"] == [{"value": 2}]


@pytest.mark.parametrize("kind", [object(), Path, "Row"])
def test_a_type_that_cannot_be_checked_is_refused_at_once(kind):
    with pytest.raises(TypeError, match="convert cannot make"):
        IterableWrapper([]).convert(kind)


def test_workers_give_each_row_once_and_resume(tmp_path):
    records = [{"name": "a", "count": count, "price": 1.0} for count in range(40)]
    rows = saved_as(tmp_path, "csv", records).convert(AsDict)
    first, second = (DataLoader(rows, None, num_workers=2) for _ in range(2))
    epoch = iter(first)
    seen = [next(epoch) for _ in range(23)]
    second.load_state_dict(first.state_dict())
    assert seen + list(second) == records


def test_numpy_scalars_become_plain_numbers():
    record = {"name": "tea", "count": np.int64(3), "price": np.float32(1.5)}
    [row] = IterableWrapper([record]).convert(AsTuple)
    assert row == ("tea", 3, 1.5)
    assert (type(row.count), type(row.price)) == (int, float)


def test_a_decimal_that_a_float_would_round_is_not_an_int():
    with pytest.raises(ValueError, match="field 'count'"):
        list(IterableWrapper([["tea", f"{2**53 + 1}.0", "1"]]).convert(AsTuple))


def from_csv(kind, text):
    return list(IterableWrapper([("a.csv", io.StringIO(text))]).parse_csv_as_dict().convert(kind))


class Passenger(NamedTuple):
    sib_sp: int = 0
    cabin: str | None = "unknown"
    fare_paid: float | None = 1.0
    day: datetime.date | None = None
    moment: datetime.datetime | None = None
    region: Literal["EU", "NA"] | None = None


def test_what_r_pandas_and_kaggle_write():
    day, midnight = datetime.date(2024, 1, 31), datetime.datetime(2024, 1, 31)
    text = (
        "SibSp,Cabin,Fare.Paid,Day,Moment,Region\n"
        "3,,NA,2024-01-31 00:00:00,2024-01-31,NA\n"
        "1,NA,,2024-01-31T00:00:00.000Z,NaT,\n"
    )
    expected = [(3, None, None, day, midnight, "NA"), (1, "NA", None, day, None, None)]
    assert from_csv(Passenger, text) == expected
    assert one(Passenger, {"day": midnight}).day == day
    for late in ("2024-01-31 00:00:01", midnight.replace(hour=1)):
        with pytest.raises(ValueError, match="field 'day'"):
            one(Passenger, {"day": late})


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_empty_text_stays_text_where_the_format_has_a_null(tmp_path, form):
    rows = saved_as(tmp_path, form, [{"cabin": ""}, {"cabin": None}]).convert(Passenger)
    assert [row.cabin for row in rows] == ["", None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SibSp,cabin\n,B5\n", r"field 'sib_sp'.*\| None"),
        ("sib_sp,cabin\nNA,B5\n", r"field 'sib_sp'.*\| None"),
        ("Fare paid ($),cabin\n2,B5\n", r"'fare_paid' would get its default.*Fare paid"),
    ],
)
def test_a_default_never_stands_in_for_a_column_that_the_file_has(text, message):
    with pytest.raises(FormatError, match=message):
        from_csv(Passenger, text)


class FromPandas(NamedTuple):
    at: datetime.datetime
    count_: int | None
    sold: bool
    tags: dict[str, int]


def test_what_pandas_and_spark_put_into_parquet_fits_plain_types(tmp_path):
    pyarrow = pytest.importorskip("pyarrow")

    def rows(nanoseconds):
        columns = {
            "at": pyarrow.array([nanoseconds], pyarrow.timestamp("ns", "UTC")),
            "count_": [float("nan")],
            "sold": [1.0],
            "tags": pyarrow.array([[("a", 1)]], pyarrow.map_(pyarrow.string(), pyarrow.int32())),
        }
        pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
        return list(FileLister(tmp_path).parse_parquet().convert(FromPandas))

    at = datetime.datetime(1970, 1, 1, microsecond=2, tzinfo=datetime.UTC)
    assert rows(2000) == [FromPandas(at, None, True, {"a": 1})]
    with pytest.raises(FormatError, match=r"(?i)field 'at'|nanosecond"):
        rows(2001)
