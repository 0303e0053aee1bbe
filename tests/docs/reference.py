"""What the API reference lacks, read as the site reads it: `python -m tests.docs.reference`."""

import functools

import griffe

from tests.docs.pages import ROOT
from tools.api_reference import ApiReference

_ARGUMENT_SECTIONS = "parameters", "other parameters", "attributes"


def public_modules(module):
    yield module
    for name, member in module.members.items():
        if not (member.is_alias or name.startswith("_")) and member.is_module:
            yield from public_modules(member)


@functools.cache
def loaded_package():
    return griffe.load(
        "typedmp",
        search_paths=[ROOT],
        allow_inspection=False,
        extensions=griffe.Extensions(ApiReference()),
    )


def own_exports():
    """Each exported class and function that typedmp defines, by its public name."""
    for module in public_modules(loaded_package()):
        for name in module.exports:
            exported = module[name]
            try:
                target = exported.final_target if exported.is_alias else exported
            except griffe.AliasResolutionError:
                continue  # it is torch's or Python's own
            if target.is_class or target.is_function:
                yield f"{module.path}.{name}", target


def lacks(documented):
    if not documented.docstring:
        yield "a docstring"
        return
    sources = [documented]
    if documented.is_class and "__init__" in documented.members:
        sources.append(documented["__init__"])
    texts = [source.docstring for source in sources if source.docstring]
    if not any(">>> " in text.value for text in texts):
        yield "an example"
    described = {
        entry.name.lstrip("*")
        for text in texts
        for section in text.parse("google", warnings=False)
        if section.kind.value in _ARGUMENT_SECTIONS
        for entry in section.value
    }
    if documented.is_class:  # a dataclass's fields may each have a docstring
        described |= {name for name, field in documented.attributes.items() if field.docstring}
    names = [parameter.name for parameter in documented.parameters]
    if missing := [n for n in names if n not in {*described, "self", "cls"} and n[0] != "_"]:
        yield f"Args for {', '.join(missing)}"


def gaps():
    for name, documented in own_exports():
        if found := list(lacks(documented)):
            yield f"{name} ({documented.filepath.relative_to(ROOT)}) lacks {' and '.join(found)}"
        for method in documented.functions.values() if documented.is_class else ():
            if not (method.name.startswith("_") or method.docstring):
                yield f"{name}.{method.name} lacks a docstring"


if __name__ == "__main__":
    print(*gaps(), sep="\n")
