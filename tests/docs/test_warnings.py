"""docs/warnings.md has a row for every warning in the source, and for no other."""

import ast
import re

from tests.docs.pages import ROOT

GIVES_A_WARNING = re.compile(r"(^|\.)(_?warn|warning|_?warner\.once|_?warnings\.append)$")
PASS_ON_A_TEXT = {
    "_data/memory/spot_checks.py",
    "_devices/select.py",
    "_engine/user_warnings.py",
    "_loader/checks/in_workers.py",
    "_loader/checks/reviewer.py",
    "pipes/_graph/core/reporting.py",
}
"""The files with a call that warns with a text from elsewhere."""
MAKE_A_TEXT = {"_loader/checks/copied_memory.py": "_look"}
"""The functions that return the text of a warning."""
TORCHS_OWN = {"This DataLoader will create"}


def text_of(node, variables):
    """The strings in an expression and its variables, with an ellipsis for each other value."""
    if isinstance(node, ast.Constant):
        return re.sub("%[sd]", "…", node.value) if isinstance(node.value, str) else ""
    if isinstance(node, ast.Name) and node.id in variables:
        return text_of(variables[node.id], {})
    if isinstance(node, ast.FormattedValue):
        return text_of(node.value, variables) or "…"
    return "".join(text_of(child, variables) for child in ast.iter_child_nodes(node))


def assigned(nodes):
    assignments = (node for node in nodes if isinstance(node, ast.Assign))
    return {ast.unparse(each.targets[0]): each.value for each in assignments}


def warnings_in(sources):
    """The place and the text of each warning."""
    trees = {file: ast.parse(source) for file, source in sources.items()}
    constants = assigned(node for tree in trees.values() for node in tree.body)
    for file, tree in trees.items():
        for function in ast.walk(tree):
            if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
                continue
            if MAKE_A_TEXT.get(file) == function.name:
                yield f"{file}:{function.lineno}", text_of(function, {})
            nodes = list(ast.walk(function))
            for call in nodes:
                if isinstance(call, ast.Call) and GIVES_A_WARNING.search(ast.unparse(call.func)):
                    variables = constants | assigned(nodes)
                    text = "".join(text_of(argument, variables) for argument in call.args)
                    if text or file not in PASS_ON_A_TEXT:
                        yield f"{file}:{call.lineno}", text


def test_the_page_and_the_source_have_the_same_warnings():
    package = ROOT / "typedmp"
    files = {path.relative_to(package).as_posix(): path for path in package.rglob("*.py")}
    sources = {file: path.read_text(encoding="utf-8") for file, path in files.items()}
    found = dict(warnings_in({file: s for file, s in sources.items() if "warn" in s.lower()}))
    page = (ROOT / "docs/warnings.md").read_text(encoding="utf-8")
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", page, re.MULTILINE))
    quoted = {words for words in re.findall("`(.*?)`", first_cells) if " " in words}

    unlisted = {place: text for place, text in found.items() if not any(q in text for q in quoted)}
    assert unlisted == {}
    assert {q for q in quoted if not any(q in text for text in found.values())} == TORCHS_OWN


SAMPLE = """
ADVICE = "Use %d."
def load(name):
    text = f"{name} is slow."
    warnings.warn(f"{text} {ADVICE}", LoaderWarning, stacklevel=2)
    _log.warning(ADVICE, 3)
    reporter.warn(describe(name))
    print("no warning")
"""


def test_warnings_are_found_however_they_are_given():
    found = dict(warnings_in({"a.py": SAMPLE}))
    assert found == {"a.py:5": "… is slow. Use ….", "a.py:6": "Use ….", "a.py:7": ""}
