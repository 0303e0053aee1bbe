import gzip
import io
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from typedmp.pipes._formats import FormatError, ParseJson, ParseJsonl, ReadChunks, ReadLines
from typedmp.pipes._formats.handles import BLOCK_SIZE

from .helpers import Endless, in_memory, saved

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("lines", [["Zoë", "", " b"], ["1 一二三", "六七八"], ["é привет", "мир"]])
def test_lines_are_the_same_in_any_encoding_and_mode(tmp_path, encoding, lines):
    data = "".join(line + "\r\n" for line in lines).encode(encoding)
    assert list(ReadLines()(*saved(tmp_path, data, mode="r"))) == lines
    assert list(ReadLines(decode=True)(*saved(tmp_path, data))) == lines
    assert list(ReadLines()(*saved(tmp_path, data))) == [line.encode() for line in lines]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line", ["plain", "一二三四五", "привет", "最近的天气很好", "가나다라"])
def test_unmarked_utf16_needs_its_encoding(encoding, line):
    data = f"{line}\r\n".encode(encoding)
    for unreadable in (data, data * 100, f"{line}\n".encode(encoding)):
        with pytest.raises(FormatError, match="encoding="):
            list(ReadLines(decode=True)(*in_memory(unreadable)))
    assert list(ReadLines(decode=True, encoding=encoding)(*in_memory(data))) == [line]
    assert list(ReadLines(encoding=encoding)(*in_memory(data))) == [line.encode()]


@given(st.text("aé😀\r\n\x85\u2028", max_size=12), st.integers(0, 8))
def test_lines_end_at_lf_or_crlf_across_a_block_boundary(tail, overlap):
    data = ("\n" + "x" * (BLOCK_SIZE - overlap) + tail).encode()
    expected = [line.decode() for line in io.BytesIO(data.replace(b"\r\n", b"\n"))]
    assert list(ReadLines(decode=True, strip_newline=False)(*in_memory(data))) == expected


@pytest.mark.parametrize("mode", ["r", "b"])
def test_a_stray_cr_ends_no_line_unless_the_file_has_no_lf(tmp_path, mode):
    def lines(data):
        return list(ReadLines(decode=True)(*saved(tmp_path, data, mode=mode)))

    assert lines("light\r blue\nred\r\n") == ["light\r blue", "red"]
    assert lines("blue\rred\r") == ["blue", "red"]


def test_bytes_that_are_not_decoded_pass_unchanged():
    assert list(ReadLines()(*in_memory(b"caf\xe9 au\0lait\nb"))) == [b"caf\xe9 au\0lait", b"b"]


def test_a_nul_among_the_first_bytes_does_not_make_a_file_utf16():
    assert list(ReadLines()(*in_memory(b"a\0key\nvalue\n"))) == [b"a\0key", b"value"]


def test_lines_can_be_skipped():
    assert list(ReadLines(skip_lines=1, skip_blank=True)(*in_memory("a\n \nb\n"))) == [b"b"]


def test_the_openers_encoding_reaches_the_reader(tmp_path):
    item = saved(tmp_path, "é\n".encode("cp1252"), mode="r", encoding="cp1252")
    assert list(ReadLines()(*item)) == ["é"]


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (b"a\r\n" * 50_000 + b"\xe9 ", None, "line 50001: byte 0xe9"),
        (gzip.compress(b"a"), None, "call decompress"),
    ],
    ids=["late", "gzip"],
)
def test_a_wrong_encoding_is_refused(tmp_path, data, encoding, message):
    item = saved(tmp_path, data, mode="r", encoding=encoding)
    with pytest.raises(FormatError, match=message):
        list(ReadLines()(*item))
    with pytest.raises(FormatError, match=message.rpartition(": ")[2]):
        item[1].read()


def test_a_text_stream_from_elsewhere_still_names_its_file():
    with pytest.raises(FormatError, match=r"notes, line 1: .*0xe9"):
        list(ReadLines()("notes", io.TextIOWrapper(io.BytesIO(b"\xe9 "), "utf-8")))


def test_errors_can_be_replaced_on_request():
    assert list(ReadLines(decode=True, errors="replace")(*in_memory(b"a\xe9"))) == ["a\ufffd"]


def test_the_limit_on_a_line_is_exact():
    assert list(ReadLines(max_record_size=3)(*in_memory("abc\r\nabc"))) == [b"abc", b"abc"]
    for stream in (io.BytesIO(b"a\nabcd\n"), io.BytesIO(b"a\nabcd"), Endless(b"a\n", b"x")):
        with pytest.raises(FormatError, match=r"line 2: .*max_record_size=3"):
            list(ReadLines(max_record_size=3)("file", stream))


def test_chunks(tmp_path):
    assert list(ReadChunks(2)(*saved(tmp_path, "abcde"))) == [b"ab", b"cd", b"e"]
    assert list(ReadChunks(2)(*saved(tmp_path, "\ufeffé\r\nb", mode="r"))) == ["é\n", "b"]
    assert list(ReadChunks(max_size=5)(*saved(tmp_path, "abcde", mode="r"))) == ["abcde"]
    assert list(ReadChunks()(*saved(tmp_path, ""))) == [b""]
    assert list(ReadChunks(1)(*saved(tmp_path, ""))) == []
    with pytest.raises(FormatError, match="max_size=5"):
        list(ReadChunks(max_size=5)("file", Endless(b"", b"x")))


@pytest.mark.parametrize("mode", ["r", "b"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_json_is_the_same_in_any_encoding_and_mode(tmp_path, encoding, mode):
    item = saved(tmp_path, '{\r\n"a": "é"}'.encode(encoding), mode=mode)
    assert ParseJson()(*item) == (item[0], {"a": "é"})
    item = saved(tmp_path, '{"a": "é\u2028"}\r\n \r\n\ufeffnull'.encode(encoding), mode=mode)
    assert list(ParseJsonl()(*item)) == [{"a": "é\u2028"}, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a":\n1 2}', "line 2: invalid JSON at column 3"),
        ("{}\n{}", "line 2: .*parse_jsonl"),
        ("", "empty"),
        ('{"a": 1, "a": 2}', "'a' twice"),
        ("[" * 200_000, "nested too deeply"),
        (" " * 300_000, "max_record_size"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json_is_refused(text, message):
    with pytest.raises(FormatError, match=message):
        ParseJson(max_record_size=250_000)(*in_memory(text))


def test_a_truncated_json_line_is_refused_by_number():
    records = ParseJsonl(skip_lines=1)(*in_memory('title\n1\n\n{"a": "b'))
    assert next(records) == 1
    with pytest.raises(FormatError, match="line 4: invalid JSON"):
        next(records)


def test_json_hooks():
    parse = ParseJson(parse_float=Decimal, object_hook=lambda found: found["a"])
    assert parse(*in_memory('{"a": 0.1}'))[1] == Decimal("0.1")
    assert ParseJson(object_pairs_hook=dict)(*in_memory('{"a": 1, "a": 2}'))[1] == {"a": 2}
    with pytest.raises(TypeError, match="parse_int must be callable"):
        ParseJson(parse_int=1)
