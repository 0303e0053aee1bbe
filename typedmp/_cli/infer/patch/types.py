"""The types that the patch gives to batches, and the text of their definitions.

A hint is text in which each name of the patch's own choosing stands in angle brackets, as in
`list[<Tensor>]`, because each file may need to spell it in its own way.
"""

import collections
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from typedmp._cli.infer.module import IMPORTS, Annotation, Module, Style, class_source, is_safe_name
from typedmp._cli.infer.patch.evidence import Family
from typedmp._cli.infer.sketch import EMPTY_LIST, Kind, Sketch, union

ANY = "<Any>"
TENSOR = "<Tensor>"
NAME = re.compile(r"<(\w+)>")
# A method of one of these names gives a batch like its own.
MOVES = {"to", "cuda", "cpu", "pin_memory", "clone", "detach", "contiguous"}
_RECORDS = {Kind.DATACLASS, Kind.NAMED_TUPLE, Kind.OBJECT}
_SEQUENCES = {Kind.LIST, Kind.TUPLE}
_MOST_FIELDS = 8
_SPECIAL_METHODS = {
    "__len__": "(self) -> int",
    "__iter__": f"(self) -> <Iterator>[{ANY}]",
    "__contains__": "(self, key: object, /) -> bool",
}


class Form(Enum):
    VALUE = auto()
    """Its hint says all."""
    SEQUENCE = auto()
    TYPED_DICT = auto()
    PROTOCOL = auto()
    CLASS = auto()
    """A class that exists, and that a checker can read."""
    LOADER = auto()
    """`Batches` of the type in `body`, with the attributes of a loader that the program uses."""


class Existing(NamedTuple):
    """A type that the program or a library defines."""

    file: str | None
    module: str | None
    name: str


@dataclass(eq=False)
class Type:
    form: Form
    body: str = ANY
    """The hint of a value or a sequence, without an alias."""
    name: str | None = None
    comment: str = ""
    fields: dict[str, "Type"] = field(default_factory=dict[str, "Type"])
    optional: set[str] = field(default_factory=set[str])
    is_mapping: bool = False
    is_positional: bool = False
    """Whether it is a protocol for a list."""
    members: frozenset[str] = frozenset()
    """Of the real class, beside the fields."""
    methods: frozenset[str] = frozenset()
    used: set[str] = field(default_factory=set[str])
    """The attributes that the program uses, which a protocol must have."""
    existing: Existing | None = None

    @property
    def hint(self) -> str:
        return f"<{self.name}>" if self.name else self.body

    @property
    def is_record(self) -> bool:
        """Whether it is or holds a made-up type, which allows less than the real class."""
        is_made_up = self.form in (Form.TYPED_DICT, Form.PROTOCOL)
        return is_made_up or any(each.is_record for each in self.fields.values())

    @property
    def is_sequence(self) -> bool:
        return self.form is Form.SEQUENCE or self.is_positional

    @property
    def as_dict(self) -> str:
        hints = {each.hint for each in self.fields.values()}
        value = TENSOR if hints == {TENSOR} else ANY
        return f"{'dict' if self.form is Form.TYPED_DICT else '<Mapping>'}[str, {value}]"


class Types:
    """Gives each family a type, under a name that the program does not use."""

    def __init__(self, name: str, taken: Iterable[str], batch_sizes: set[int | None]) -> None:
        self._batch_sizes = batch_sizes
        self._name = name
        self._taken = {*taken, *IMPORTS}
        self._of: dict[Family, Type] = {}
        self._nested: dict[frozenset[tuple[str, str]], Type] = {}
        self.by_name: dict[str, Type] = {}

    def of(self, family: Family) -> Type:
        if family not in self._of:
            self._of[family] = self._make(family)
        return self._of[family]

    def add(self, made: Type, wanted: str) -> Type:
        number = 1
        while (name := f"{wanted}{number if number > 1 else ''}") in self._taken:
            number += 1
        self._taken.add(name)
        made.name, self.by_name[name] = name, made
        return made

    def _make(self, family: Family) -> Type:
        seen = family.seen
        classes = {each.declared_in for each in seen}
        if family.kinds <= _RECORDS and len(classes) == 1 and (declared := classes.pop()):
            return self.add(Type(Form.CLASS, existing=Existing(*declared)), f"_{declared[2]}")
        wanted = self._name if family.sources else f"{self._name}Part"
        sketches, sizes = [each.sketch for each in seen], family.batch_sizes or self._batch_sizes
        is_part = not family.sources and {each.origin for each in sketches} == {"builtins.dict"}
        made = (self._field if is_part else self._describe)(sketches, wanted, sizes)
        if family.kinds == {Kind.LIST}:
            needs_name = made.is_positional or (family.sources and made.form is Form.SEQUENCE)
            return self.add(made, wanted) if needs_name else made
        made.members = frozenset[str].intersection(*(each.members for each in seen))
        made.methods = frozenset[str].intersection(*(each.methods for each in seen))
        return made

    def _describe(self, seen: Sequence[Sketch], name: str, sizes: set[int | None]) -> Type:
        kinds = {each.kind for each in seen}
        if kinds <= _SEQUENCES:
            return self._sequence(seen, name, sizes)
        if kinds != {Kind.MAPPING} and not (kinds <= _RECORDS and all(e.fields for e in seen)):
            return _value(seen, sizes)
        is_dict = {each.origin for each in seen} == {"builtins.dict"}
        made = self.add(Type(Form.TYPED_DICT if is_dict else Form.PROTOCOL), name)
        made.is_mapping = kinds == {Kind.MAPPING}
        if not is_dict:
            made.comment = f"At run time this is a {seen[0].origin!a}."
        for key in dict.fromkeys(key for each in seen for key in each.fields):
            values = [each.fields[key] for each in seen if key in each.fields]
            words = "".join(map(str.capitalize, re.findall("[A-Za-z0-9]+", key)))
            made.fields[key] = self._field(values, f"{made.name}{words}", sizes)
            if len(values) < len(seen):
                made.optional.add(key)
        return made

    def _field(self, seen: Sequence[Sketch], name: str, sizes: set[int | None]) -> Type:
        if {(each.origin, each.kind) for each in seen} != {("builtins.dict", Kind.MAPPING)}:
            return _value(seen, sizes)
        # A dict inside a batch is seen again in the variable that it is unpacked into.
        contents = frozenset((key, part.hint) for e in seen for key, part in e.fields.items())
        if contents not in self._nested:
            self._nested[contents] = self._describe(seen, name, sizes)
        return self._nested[contents]

    def _sequence(self, seen: Sequence[Sketch], name: str, sizes: set[int | None]) -> Type:
        if not all(each.fields for each in seen):
            return _value(seen, sizes)
        kinds, lengths = {each.kind for each in seen}, {len(each.fields) for each in seen}
        items = [item for each in seen for item in each.fields.values()]
        container = {Kind.LIST: "list[{}]", Kind.TUPLE: "tuple[{}, ...]"}[seen[0].kind]
        body = (container if len(kinds) == 1 else "<Sequence>[{}]").format(
            _value(items, sizes).hint
        )
        hints = {item.hint for item in items}
        if len(lengths) > 1 or (len(hints) == 1 and hints != {"Tensor"}):
            return Type(Form.SEQUENCE, body)  # the items are samples, or a field of each
        columns = {n: [each.fields[n] for each in seen] for n in seen[0].fields}
        fields = {n: self._field(each, f"{name}Part", sizes) for n, each in columns.items()}
        remarks = (each.comment or NAME.sub(r"\1", each.hint) for each in fields.values())
        made = Type(Form.SEQUENCE, body, fields=fields)
        if len(fields) <= _MOST_FIELDS:
            made.comment = "; ".join(remarks)
        may_be_samples = len(fields) > _MOST_FIELDS or not sizes.isdisjoint({*lengths, None})
        if kinds == {Kind.TUPLE} and (len(hints) > 1 or not may_be_samples):
            made.body = f"tuple[{', '.join(each.hint for each in fields.values())}]"
        elif len(hints) > 1:
            # No type of list says what is at each position.
            made.form, made.comment = Form.PROTOCOL, "At run time this is a list."
            made.is_positional, made.methods = True, frozenset(_SPECIAL_METHODS)
            made.used = {"__iter__", "__len__"}
        return made


def _value(seen: Sequence[Sketch], sizes: set[int | None]) -> Type:
    hint = union(seen).replace(EMPTY_LIST, "list[object]")
    # Code that handles such a value knows more of it than we do, and must not get errors.
    hint = re.sub(r"\b(object|np\.generic)\b", "Any", hint)
    if hint == "None" or "|" in hint.removesuffix(" | None") or hint.startswith("Any"):
        hint = "Any"
    hint = re.sub(r"\w+", lambda word: f"<{word[0]}>" if word[0] in IMPORTS else word[0], hint)
    ranks = {None if each.shape is None else len(each.shape) for each in seen}
    if hint != TENSOR or len(ranks) > 1 or None in ranks:
        return Type(Form.VALUE, hint)
    comment = Module("", jaxtyping=False).tensor(seen, []).comment
    if max((each.shape[0] for each in seen if each.shape), default=0) in sizes:
        comment = re.sub(r"\(\w+", "(batch", comment)
    return Type(Form.VALUE, hint, comment=comment)


def definition(made: Type, spell: Callable[[str], str]) -> str:
    """Write a named type. `spell` turns a hint into the text that it has in one file."""
    notes = [made.comment] * bool(made.comment)
    name = made.name or ""
    if made.form is Form.TYPED_DICT:
        fields = {
            key: Annotation(
                spell(f"<NotRequired>[{each.hint}]" if key in made.optional else each.hint),
                "" if each.name else each.comment,
            )
            for key, each in made.fields.items()
        }
        return class_source(
            name,
            Style.TYPED_DICT,
            fields,
            notes,
            lambda word: spell(f"<{word}>"),
            quoted=not "".join(fields).isascii(),
        )
    heading = [f"# {note}" for note in notes]
    if made.form is Form.LOADER:
        body = [f"    @property\n    def {each}(self) -> {ANY}: ..." for each in sorted(made.used)]
        return spell("\n".join([f"class {name}(<Batches>[{made.body}], <Protocol>):", *body]))
    if made.form is Form.PROTOCOL:
        body = [f"    {line}" for line in _members(made, spell)] or ["    pass"]
        return "\n".join([*heading, spell(f"class {name}(<Protocol>):"), *body])
    return "\n".join([*heading, spell(f"{name}: <TypeAlias> = {made.body}")])


def _members(made: Type, spell: Callable[[str], str]) -> list[str]:
    lines: list[str] = []
    attributes = made.used if made.is_mapping else {*made.fields, *made.used}
    for name, each in made.fields.items():
        if name in attributes and name not in made.methods and _is_attribute(name):
            remark = f"  # {each.comment}" * bool(each.comment and not each.name)
            lines.append(f"{name}: {spell(each.hint)}{remark}")
    others = sorted(n for n in made.used if n not in made.fields or n in made.methods)
    lines += [spell(f"{name}: {ANY}") for name in others if name not in made.methods]
    if made.is_mapping or made.is_positional:
        keys: dict[str, list[str]] = collections.defaultdict(list)
        for key, each in made.fields.items():
            keys[each.hint].append(key if made.is_positional else ascii(key))
        for hint, quoted in keys.items():
            literal = f"{spell('<Literal>')}[{', '.join(quoted)}]"
            lines += [spell("@<overload>")] if len(keys) > 1 else []
            lines.append(f"def __getitem__(self, key: {literal}, /) -> {spell(hint)}: ...")
    for name in others:
        if name in made.methods:
            result = "<Self>" if name in MOVES else ANY
            usual = f"(self, *args: {ANY}, **kwargs: {ANY}) -> {result}"
            lines.append(spell(f"def {name}{_SPECIAL_METHODS.get(name, usual)}: ..."))
    return lines


def _is_attribute(name: str) -> bool:
    return is_safe_name(name) and name.isascii() and name not in IMPORTS
