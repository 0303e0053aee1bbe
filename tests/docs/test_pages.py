"""Every Python example in the manual runs and type-checks, and every relative link resolves."""

import functools
import os
import subprocess

import pytest

from tests import warm
from tests.docs import pages
from tests.docs.pages import PAGES, ROOT
from tests.effort import THOROUGH
from tests.typing.checkers import check

TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
SCRIPTS = {page: code for page, text in TEXTS.items() if (code := pages.script(text))}


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def each(chosen):
    return pytest.mark.parametrize("page", chosen, ids=name_of)


def write_script(page, folder):
    """The prefix keeps a page such as typing.md from hiding a module."""
    file = (
        folder
        / f"{page.parent.name if page.stem != 'README' else 'root'}_{page.stem}.py".replace(
            "-", "_"
        )
    )
    file.write_text(SCRIPTS[page], encoding="utf-8")
    return file.resolve()


# tests/cluster runs the page that needs a cluster.
@each([page for page in SCRIPTS if page.name != "other-machines.md"])
def test_examples_run(page, tmp_path):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [warm.python(), write_script(page, tmp_path)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=280,
    )
    assert done.returncode == 0, f"line numbers are those of {page.name}\n{done.stderr}"


CHECKED = {
    "mypy": list(SCRIPTS),
    # To import transformers, pyright reads all of its models, which takes longer than all the rest.
    "pyright": [page for page in SCRIPTS if THOROUGH or "transformers" not in SCRIPTS[page]],
}


@pytest.fixture(scope="module")
def errors_of(tmp_path_factory):
    """Each page's errors, from one run of the checker."""

    @functools.cache
    def run(checker):
        folder = tmp_path_factory.mktemp("pages")
        files = {page: write_script(page, folder) for page in CHECKED[checker]}
        found = check(checker, files.values())
        return {page: [each for each in found if each.path == file] for page, file in files.items()}

    return run


@pytest.mark.parametrize(
    ("checker", "page"),
    [
        pytest.param(checker, page, id=f"{checker}-{name_of(page)}")
        for checker, chosen in CHECKED.items()
        for page in chosen
    ],
)
def test_examples_have_only_the_marked_type_errors(checker, page, errors_of):
    errors = errors_of(checker)
    marked = pages.type_error_lines(SCRIPTS[page])
    caught = {error.line for error in errors[page] if error.finds_a_fault}
    problems = [f"{e.line}: [{e.rule}] {e.message}" for e in errors[page] if e.line not in marked]
    problems += [f"{line}: this is not a type error" for line in sorted(marked - caught)]
    assert not problems, "\n".join(f"{page.name}:{problem}" for problem in problems)


def resolves(page, link):
    path, _, fragment = link.partition("#")
    target = page.parent / path if path else page
    if not (fragment and target.suffix == ".md" and target.exists()):
        return target.exists()
    return fragment in pages.anchors(target.read_text(encoding="utf-8"))


@each(PAGES)
def test_links_resolve(page):
    assert [link for link in pages.relative_links(TEXTS[page]) if not resolves(page, link)] == []


def test_the_readme_has_an_example_and_leads_to_every_page():
    readme = ROOT / "README.md"
    linked = {ROOT / link.partition("#")[0] for link in pages.relative_links(TEXTS[readme])}
    assert readme in SCRIPTS
    site_only = [ROOT / "docs/index.md", *(ROOT / "docs/api").iterdir()]
    assert [page.name for page in PAGES[1:] if page not in {*linked, *site_only}] == []


SAMPLE = """# A `typed` page, here
[one](a.md#b) [out](https://example.com) `x[0](no)` ![chart](c.svg "Chart")
```python
first = f[0](no)
```
```sh
# no heading
```
- Item
  ```python
  second = 2  # type error
  ```
"""


def test_pages_are_read_correctly():
    code = pages.script(SAMPLE)
    assert code == "\n" * 3 + "first = f[0](no)\n" + "\n" * 6 + "second = 2  # type error\n"
    assert pages.type_error_lines(code) == {11}
    assert pages.relative_links(SAMPLE) == ["a.md#b", "c.svg"]
    assert pages.anchors(SAMPLE) == {"a-typed-page-here"}
