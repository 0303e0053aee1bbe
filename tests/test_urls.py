"""A URL's query and user information are in no message and no state."""

import traceback
from pathlib import Path

import pytest

from typedmp import DataLoader
from typedmp._urls import is_same_pipe, without_secrets
from typedmp.pipes import FileLister, FileOpener, IterableWrapper


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:p@ss@host/a.tar?sig=x/y&n=UTF-8''z", "https://host/a.tar"),
        ("['http://h/my file?s=1', 'sftp://me:pw@h/b']", "['http://h/my file', 'sftp://h/b']"),
        ("timeout to http://h/it's?s=1 after 3 s", "timeout to http://h/it's after 3 s"),
        ("zip://a.txt::https://h/a.zip?s=1", "zip://a.txt::https://h/a.zip"),
        ("hf://datasets/me/set@main/a", "hf://datasets/me/set@main/a"),
        ("https://me:a'!b@h/kids' books.csv?s=1", "https://h/kids' books.csv"),
        ('http://h/a?as=attachment; filename="my a.csv"&s=1 failed', "http://h/a failed"),
        (repr(["http://h/kids' a?n=a b&s=1", "why?"]), repr(["http://h/kids' a", "why?"])),
        (repr(["http://h/a?n='a' \"b\"&s=1", "why?"]), repr(["http://h/a", "why?"])),
        ("http://h/a?s=1 and http://h/b?x=1&s=2", "http://h/a and http://h/b"),
        ("['http://h/a', 'why?']", "['http://h/a', 'why?']"),
        ("https:/me:pw@h/a?s=1", "https:/h/a"),
        ("why?/me@home.txt", "why?/me@home.txt"),
    ],
)
def test_secrets_are_taken_out_of_any_text(text, expected):
    assert without_secrets(text) == expected


@pytest.mark.parametrize("length", [5, 170, 500])
def test_a_description_with_signatures_from_an_earlier_release_still_fits(length):
    def described(names, last):
        urls = [f"http://h/{name}?s={'x' * length}" for name in names]
        pipe = IterableWrapper(urls).open_files().header(last)
        released = f"IterableWrapper({repr(urls)[:400]}).open_files('r').header({last})"
        return released, pipe.__typedmp_stream__().fingerprint()

    saved, current = described("abc", 1)
    assert "xxx" not in current
    assert is_same_pipe(saved, current)
    assert not is_same_pipe(saved, described("dbc", 1)[1])
    assert not is_same_pipe(saved, described("abc", 2)[1])


def test_a_long_url_inside_a_failing_item_shows_no_secret(caplog):
    item = ("http://h/a?signature=" + "s3cret" * 50, "line")
    for pipe in IterableWrapper([item]).map(int), IterableWrapper([item]).convert(int):
        assert list(DataLoader(pipe, None, skip_errors=1)) == []
    assert "http://h/a" in caplog.text
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize("spoil", [Path, " {}".format])
def test_a_url_that_has_become_a_local_path_is_named_without_its_secrets(spoil):
    path = spoil("https://me:s3cret@127.0.0.1/a.txt?signature=s3cret")
    for pipe in FileOpener([path]), FileLister(path).open_files():
        with pytest.raises(FileNotFoundError, match="pass a URL as a str") as caught:
            list(DataLoader(pipe.readlines(), None))
        assert "s3cret" not in "".join(traceback.format_exception(caught.value))
