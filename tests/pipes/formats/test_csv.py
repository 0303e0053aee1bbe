import csv
import dataclasses
import functools
import io
import pickle
import re
from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from typedmp.pipes._formats import FormatError, ParseCsv, ParseCsvAsDict

from .helpers import Endless, Trickle, in_memory, peak_memory, saved

CLEAN = 'name,note,price\nZoë,"a, b\nc",1.5\nBob,x;y,2\n'
ROWS = [["name", "note", "price"], ["Zoë", "a, b\nc", "1.5"], ["Bob", "x;y", "2"]]
SEMICOLONS = 'name;note;price\nZoë;"a, b\nc";1.5\nBob;"x;y";2\n'
SAVED = {
    "clean": CLEAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32")},
    "utf-16-be with mark": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "blank lines": "\n" + CLEAN.replace("1.5\n", "1.5\n\n  \n") + "\n",
    "semicolons": SEMICOLONS,
    "tabs": 'name\tnote\tprice\nZoë\t"a, b\nc"\t1.5\nBob\tx;y\t2\n',
    "bars": 'name|note|price\nZoë|"a, b\nc"|1.5\nBob|x;y|2\n',
    "spaces": 'name, note, price\nZoë, "a, b\nc", 1.5\nBob, x;y, 2\n',
    "spaces, except before quotes": 'name, note, price\nZoë,"a, b\nc", 1.5\nBob, x;y, 2\n',
    "sep line": "\ufeffsep=;\r\n" + SEMICOLONS,
    "comments": "# Prices\n# Exported today\n" + CLEAN,
    "title and gap": "Prices\nExported today\n\n" + CLEAN,
    "padded title": "Prices,,\n,,\n" + CLEAN,
    "title with a comma": "Prices, 2024\n\n" + SEMICOLONS,
}


def rows(data, name="file.csv", **options):
    return list(ParseCsv(**options)(*in_memory(data, name)))


def dicts(data, **options):
    return list(ParseCsvAsDict(**options)(*in_memory(data)))


@pytest.mark.parametrize("mode", ["r", "b"])
@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_clean_records(tmp_path, form, mode):
    item = saved(tmp_path, SAVED[form], "FILE.CSV", mode)
    assert list(ParseCsv()(*item)) == ROWS
    assert list(ParseCsvAsDict()(*item)) == [dict(zip(ROWS[0], r, strict=True)) for r in ROWS[1:]]


@pytest.mark.parametrize(
    "stream",
    [lambda: io.StringIO("\ufeff" + CLEAN), lambda: Trickle(CLEAN.encode("utf-16"))],
)
def test_any_stream_is_read_and_closed(stream):
    stream = stream()
    assert list(ParseCsv()("file", stream)) == ROWS
    assert stream.closed


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name\nAda\nBob\n", [["name"], ["Ada"], ["Bob"]]),
        ("tags\na;b\nc\nd;e;f\n", [["tags"], ["a;b"], ["c"], ["d;e;f"]]),
        ('name\n"Doe, J"\n"Roe, K"\n', [["name"], ["Doe, J"], ["Roe, K"]]),
        ("text\nso; yes\nso; no\n", [["text"], ["so; yes"], ["so; no"]]),
        ("genre\na|b\nc|d\ne|f\ng\n", [["genre"], ["a|b"], ["c|d"], ["e|f"], ["g"]]),
        ('name\n""\nAda\n', [["name"], [""], ["Ada"]]),
        ("item;price\ntea;1,5\njam;2,5\n", [["item", "price"], ["tea", "1,5"], ["jam", "2,5"]]),
        ("last, first;age\nDoe, J;3\n", [["last, first", "age"], ["Doe, J", "3"]]),
        ("id,tags\n1,a;b\n2,c;d\n", [["id", "tags"], ["1", "a;b"], ["2", "c;d"]]),
        ("1,,\n2,3,4\n", [["1", "", ""], ["2", "3", "4"]]),
        ("a,b\r\r\n1,2\r\r\n", [["a", "b"], ["1", "2"]]),
        ("", []),
    ],
)
def test_a_separator_inside_values_is_not_taken_for_the_separator(text, expected):
    assert rows(text) == expected


def test_a_tsv_name_settles_doubt():
    assert rows("a,b\tc\n1,2\t3\n", "FILE.TSV") == [["a,b", "c"], ["1,2", "3"]]
    assert rows("yes, sir\nno, sir\n", "file.tsv") == [["yes, sir"], ["no, sir"]]


@pytest.mark.parametrize("reader", [ParseCsv(), ParseCsvAsDict()])
@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        ("a,b\n1,2\n\n3\n", 4, "1 field, but line 1 has 2"),
        ('a,b\n"1\n1",2\n3,4,5\n', 4, "3 fields, but line 1 has 2"),
        ("a;b;c\n1;2;3\n4;5\n", 3, "2 fields"),
        ('a,b\n1,2\n3,"4\n5,6\n', 3, "never closed"),
        ('a,b\n1,"2,\n3,"4"\n', 2, "closing quote on line 3"),
        ("1,5;2,5\n3,5;4,5\n", 1, "pass delimiter="),
        ("name\nDoe, J\nRoe, K\n", 2, "skip_lines=1"),
        ("price\n1,5\n2,5\n", 2, "if the file has one column"),
        ("Report,\nname,city\nAda,Rome\n", 1, "may be a title"),
        ("a,b\n1,2\n3,é\n".encode("cp1252"), 3, "0xe9 is not valid utf-8"),
        ("a,b\n1,2\n".encode("utf-16")[:-1], 2, "cut short"),
        ("a,b\n1,2\n" + "3,4\n" * 20_000 + "\0\0\0", 20_003, "NUL"),
        (b"PK\x03\x04 workbook", None, "zip file"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_doubt_and_damage_name_the_file_line_and_cause(reader, data, line, cause):
    with pytest.raises(FormatError, match=cause) as caught:
        list(reader(*in_memory(data)))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.path, error.line, str(error)) == ("file.csv", line, str(caught.value))


BARE = {"quoting": csv.QUOTE_NONE}
TWO_READINGS = {
    "first label empty": ("a.jpg,\nb.jpg,cat\nc.jpg,3\n", ",", {"skip_lines": 0}),
    "two labels empty": ("a\t\nb\t\nc\tcat\nd\t3\n", "\t", {"skip_lines": 0}),
    "empty label, blank line": ("a,\n\nb,cat\nc,3\n", ",", {"skip_lines": 0}),
    "quotes over lines": ('t\tn\n" it\t1\nis\t0\nit "\t1\n', "\t", BARE),
    "quotes over lines, commas": ('t,n\n" it,1\nis,0\nit ",1\n', ",", BARE),
    "quotes as tokens": ('"\tO\nHi\tO\n\n"\tO\nbye\tO\n', "\t", BARE),
    "quotes in one column": ('text\n" it\nis\nit "\n', ",", BARE),
    "quotes past the sample": ("a\t1\n" * 200 + '"b\t1\nc"\t2\n', "\t", BARE),
    "a quoted value": ('t\tn\n"Hi"\t1\nplain\t0\n', "\t", BARE),
    "a quoted value among bars": ('1|"Hi"\n2|plain\n', "|", BARE),
    "quoted values in every row": ('"a"\tb\nc\t"d"\n', "\t", BARE),
    "tokens among bars": ("1| a\n2| b\n", "|", {"delimiter": "|"}),
    "transcripts": ("A-1|First, we go\nA-2|Then, we stop\n", "|", {"delimiter": "|"}),
    "bars or commas": ("a|1,000\nb|2,000\n", "|", {"delimiter": "|"}),
    "tokens": ("1\t the\n2\t of\n3\t and\n", "\t", {"delimiter": "\t"}),
    "tokens, commas": ("1, a\n2, b\n3,c\n4, d\n", ",", {"delimiter": ","}),
    "tokens past the sample": ("1, 2\n" * 200 + "3,c\n", ",", {"delimiter": ","}),
    "sentences": ("First, we go\nThen, we stop\n", "\t", {"delimiter": "\t"}),
}


@pytest.mark.parametrize("name", TWO_READINGS)
def test_two_readings_name_the_option_that_gives_the_plain_one(name):
    text, separator, option = TWO_READINGS[name]
    with pytest.raises(FormatError, match=rf"^file.csv, line \d+: .*{next(iter(option))}="):
        rows(text)
    assert rows(text, **option) == [line.split(separator) for line in text.splitlines() if line]


@pytest.mark.parametrize(
    ("text", "option", "expected"),
    [
        ("Prices\n" + CLEAN, {"skip_lines": 1}, ROWS),
        ("Prices,,\n" + CLEAN, {"skip_lines": 1}, ROWS),
        ('a\t"b\nc"\td\n', {"quoting": csv.QUOTE_MINIMAL}, [["a", "b\nc", "d"]]),
        ("a\t b\n1\t 2\n", {"skipinitialspace": True}, [["a", "b"], ["1", "2"]]),
        ("a|b,c\nd|e,f\n", {"delimiter": ","}, [["a|b", "c"], ["d|e", "f"]]),
    ],
)
def test_two_readings_name_the_option_that_gives_the_other_one(text, option, expected):
    with pytest.raises(FormatError, match=f"{next(iter(option))}="):
        rows(text)
    assert rows(text, **option) == expected


ADVICE = re.compile(r"(\w+)=(\d+|True|False|csv\.\w+|'[^']*'|\"[^\"]*\"|\[.*?\])")
IN_DOUBT = [text for text, *_ in TWO_READINGS.values()]
IN_DOUBT += [
    "a,b\n1,2\n,\n3,4\n",
    "n\n1\n\n3\n",
    "a,b\n1\n",
    "Prices\n" + CLEAN,
    "1,5;2,5\n3,5;4,5\n",
]
IN_DOUBT += [
    "x\ty\nr1\t1\t2\nr2\t3\t4\n",
    "Prices,,\n" + CLEAN,
    'a,b\n"1"x,2\n',
    "sep=;\nT\na;b\n1;2\n",
]


@pytest.mark.parametrize("text", IN_DOUBT, ids=lambda text: text[:20])
@pytest.mark.parametrize("reader", [ParseCsv, ParseCsvAsDict])
def test_each_piece_of_advice_works(reader, text):
    asked = {"skip_repeated_header": False}  # Some of these repeat their first row.
    with pytest.raises(FormatError) as caught:
        list(reader(**asked)(*in_memory(text)))
    followed = 0
    for clause in re.split(r"; |,? or ", caught.value.cause):
        options = {name: eval(value, {"csv": csv}) for name, value in ADVICE.findall(clause)}
        if options and options.keys() <= {each.name for each in dataclasses.fields(reader)}:
            assert list(reader(**asked, **options)(*in_memory(text))), clause
            followed += 1
    assert followed


@pytest.mark.parametrize(
    ("text", "kept"),
    [("a,b\n,\n1,2\n", ["", ""]), ("a\tb\n\t\n1\t2\n", ["", ""]), ("n\n\n1\n", [""])],
)
def test_a_blank_row_that_may_be_a_record_is_not_dropped_unasked(text, kept):
    for read in rows, dicts:
        with pytest.raises(FormatError, match=r"line 2: .*skip_blank=False.*skip_blank=True"):
            read(text)
    assert rows(text, skip_blank=False)[1] == kept
    assert (len(dicts(text, skip_blank=False)), len(dicts(text, skip_blank=True))) == (2, 1)


@pytest.mark.parametrize("plain_rows", [0, 300])
@pytest.mark.parametrize("mark", "\t|")
@pytest.mark.parametrize(
    "sentences",
    [
        ['"Not today," he said.', 'So "it" goes.'],
        ['"Bring a coat, or two.', "Fine."],
        ['"Yes"', *["Fine."] * 200, '"No," he said.'],
    ],
    ids=["text after a quote", "never closed", "late evidence"],
)
def test_quotes_are_text_where_no_other_reading_fits(sentences, mark, plain_rows):
    texts = ["text", *["Plain."] * plain_rows, *sentences]
    table = [[f"n{number}", text, "1"] for number, text in enumerate(texts)]
    assert rows("".join(mark.join(row) + "\n" for row in table)) == table


def test_a_single_column_loses_neither_its_first_value_nor_its_header():
    with pytest.raises(FormatError, match=r"line 1: .*skip_blank"):
        rows("\n1\n2\n")
    assert rows("\n1\n", skip_blank=False) == [[""], ["1"]]
    for text in ('name\n""\nDoe,J\nRoe,K\n', "name\n\nDoe,J\n"):
        with pytest.raises(FormatError, match="if the file has one column"):
            rows(text)


def test_a_spaced_table_keeps_its_quoted_lists_whole():
    text = 'a, 0.0, "x,y"\nb, 1.0, "z"\n'
    assert rows(text) == [["a", "0.0", "x,y"], ["b", "1.0", "z"]]


def test_a_tab_inside_quoted_values_is_no_separator():
    assert rows('1,"a\tb"\n2,"c\td"\n') == [["1", "a\tb"], ["2", "c\td"]]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_writers_own_quotes_leave_no_doubt(quoting, delimiter):
    table, text = [["n", "text"], [1, 'say "hi"'], [2, "two\nlines"], [3, "plain"]], io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(table)
    assert rows(text.getvalue()) == [[str(cell) for cell in row] for row in table]


@pytest.mark.parametrize(
    ("text", "names"),
    [("x\ty\nr1\t1\t2\nr2\t3\t4\n", ["row_name", "x", "y"]), ("x,y\n1,2,\n3,4,\n", ["x", "y", ""])],
)
def test_a_header_that_lacks_a_name_is_told_its_fieldnames(text, names):
    with pytest.raises(FormatError) as caught:
        dicts(text)
    assert f"fieldnames={names} and skip_lines=1" in caught.value.cause
    found = dicts(text, fieldnames=names, skip_lines=1)
    assert [(row["x"], row["y"]) for row in found] == [("1", "2"), ("3", "4")]


def test_the_advice_on_several_lines_of_preamble_reaches_the_header():
    text = "Report\nBy,me\n" + CLEAN
    with pytest.raises(FormatError, match="skip_lines=2"):
        next(ParseCsv()(*in_memory(text)))
    assert rows(text, skip_lines=2) == ROWS


def test_a_table_as_r_quotes_it_leaves_no_doubt():
    text = '"name"\t"ok"\n"a"\tTRUE\nNA\tFALSE\n'
    assert rows(text) == [["name", "ok"], ["a", "TRUE"], ["NA", "FALSE"]]


def test_the_advice_on_a_header_of_two_rows_gives_the_records():
    text = "Who,What,\n" + CLEAN
    with pytest.raises(FormatError, match="skip_lines=1"):
        dicts(text)
    assert dicts(text, skip_lines=1) == dicts(CLEAN)


def test_a_doubtful_title_is_never_yielded():
    with pytest.raises(FormatError):
        next(ParseCsv()(*in_memory("Report\nname,city\nAda,Rome\n")))


def test_options_settle_what_is_in_doubt():
    assert rows("1,5;2,5\n", delimiter=";") == [["1,5", "2,5"]]
    assert rows("Report\na,b\n", skip_lines=1) == [["a", "b"]]
    assert rows("Ada,\nBob,Rome\n", skip_lines=0) == [["Ada", ""], ["Bob", "Rome"]]
    assert rows("a\nb,c\n", allow_ragged=True, delimiter=",") == [["a"], ["b", "c"]]
    assert rows("a,b\n,\n\n", skip_blank=False) == [["a", "b"], ["", ""]]
    assert rows('"a\tb\n', quoting=csv.QUOTE_NONE) == [['"a', "b"]]
    assert rows("a;b\tc\n", dialect="excel-tab") == [["a;b", "c"]]
    assert rows("a, b\n1, 2\n", delimiter=",") == [["a", " b"], ["1", " 2"]]
    assert rows("é,b\n".encode("cp1252"), encoding="cp1252") == [["é", "b"]]
    assert dicts("1,2\n", fieldnames=["a", "b"]) == [{"a": "1", "b": "2"}]
    assert dicts("a,b\n1\n", restval="") == [{"a": "1", "b": ""}]


def test_a_sep_line_that_contradicts_the_caller_is_refused():
    with pytest.raises(FormatError, match="gives ';'"):
        rows("sep=;\na;b\n", delimiter=",")


def test_no_column_is_lost_to_its_name():
    assert dicts(",a,,\n0,1,,\n") == [{"": "0", "a": "1"}]
    with pytest.raises(FormatError, match=r"line 1: .* 'a' twice"):
        dicts("a,b,a\n1,2,3\n")
    with pytest.raises(FormatError, match=r"line 2: .* no name"):
        dicts("a,b,\n1,2,3\n")


def test_a_long_field_needs_no_change_to_the_csv_module():
    limit = csv.field_size_limit()
    reader = ParseCsv()(*in_memory(f"a,b\n1,{'x' * 2 * limit}\n"))
    next(reader)
    assert csv.field_size_limit() == limit
    assert len(next(reader)[1]) == 2 * limit


@pytest.mark.parametrize(("head", "filler"), [(b"a,b\n", b"x"), (b'a,b\n1,"', b"x\n")])
def test_an_endless_record_is_refused(head, filler):
    with pytest.raises(FormatError, match=r"line 2: .*max_record_size=1000"):
        list(ParseCsv(max_record_size=1000)("file", Endless(head, filler)))


def test_memory_does_not_grow_with_the_file(tmp_path):
    item = saved(tmp_path, "a,b\n" + f"1,{'x' * 400}\n" * 20_000)
    assert peak_memory(lambda: deque(ParseCsvAsDict()(*item), 0)) < 1_500_000
    assert peak_memory(lambda: deque(ParseCsv()(*item), 0)) < 1_500_000


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": ";;"},
        {"delimiter": '"'},
        {"quoting": csv.QUOTE_NONNUMERIC},
        {"dialect": "none"},
        {"encoding": "none"},
        {"errors": "none"},
        {"skip_lines": -1},
        {"max_record_size": 0},
        {"fieldnames": "ab"},
        {"fieldnames": ["a", "a"]},
        {"delimeter": ","},
    ],
)
def test_bad_options_are_refused_at_once(options):
    with pytest.raises((TypeError, ValueError)):
        ParseCsvAsDict(**options)


CELL = st.text('ab1é ,;\t|"\n', max_size=5)


@given(
    body=st.lists(st.tuples(st.sampled_from(["1", "x"]), CELL, CELL).map(list), max_size=5),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_table_with_a_header_is_read_as_written(body, delimiter, encoding):
    table = [["id", "left", "right"], *body]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(table)
    data, stated = text.getvalue().encode(encoding), {"quoting": csv.QUOTE_MINIMAL}
    assert rows(data, **stated) == table
    try:
        found = rows(data)
    except FormatError as error:
        found = "quoting=csv.QUOTE_MINIMAL" in error.cause and table
    assert found == table


@pytest.mark.parametrize(
    ("first", "mark", "second"),
    [
        ('{"a": 1}', ",", '{"b": 2}'),
        ('{"a": 1}', ",", "two words"),
        ('[{"a": 1}]', "\t", "cat"),
        ('{"a": "' + "x" * 5000 + '"}', "\t", "cat"),
        ("<html>Hi</html>", ",", "spam"),
    ],
    ids=["two objects", "words", "array", "long", "markup"],
)
def test_a_table_may_start_with_a_cell_of_json_or_markup(first, mark, second):
    assert rows(f"{first}{mark}{second}\n" * 3) == [[first, second]] * 3


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize(
    "file", [CLEAN, SEMICOLONS, '"name","2024"\na,1\n', "word\ncat\n", '"word"\ncat\n']
)
@pytest.mark.parametrize("style", ["header", "skipped header", "renamed header"])
def test_the_header_of_a_joined_file_is_no_record(file, mark, style):
    names = [f"column {number}" for number in range(len(rows(file)[0]))]
    read = {
        "header": dicts,
        "skipped header": functools.partial(rows, skip_lines=1),
        "renamed header": functools.partial(dicts, skip_lines=1, fieldnames=names),
    }[style]
    joined, line = (mark + file) * 2, file.count("\n") + 1
    with pytest.raises(FormatError, match=f"line {line}.*skip_repeated_header=True"):
        read(joined)
    assert read(joined, skip_repeated_header=True) == read(file) * 2
    assert len(read(joined, skip_repeated_header=False)) == len(read(file)) * 2 + 1


def test_a_joined_file_with_its_columns_in_another_order_is_refused():
    with pytest.raises(FormatError, match="another order"):
        dicts("a,b\n1,2\nb,a\n2,1\n", skip_repeated_header=True)


def test_fieldnames_do_not_make_a_record_of_the_header():
    with pytest.raises(FormatError, match="column names"):
        dicts("a,b\n1,2\n", fieldnames=["a", "b"])


def test_rows_of_numbers_are_not_taken_for_a_header():
    assert dicts("0,1\n0,1\n1,0\n") == [{"0": "0", "1": "1"}, {"0": "1", "1": "0"}]
    assert rows("1,2\n1,2\n", skip_lines=1) == [["1", "2"]]
