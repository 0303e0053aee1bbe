"""Describes the batches that an existing collate function returned."""

from collections.abc import Sequence

from typedmp._cli.infer.module import TUPLE_METHODS, Annotation, Module, Style, class_remark
from typedmp._cli.infer.sketch import Kind, Sketch, final, union

_SEQUENCES = (Kind.TUPLE, Kind.LIST, Kind.NAMED_TUPLE)
_STYLES = {
    Kind.MAPPING: Style.TYPED_DICT,
    Kind.NAMED_TUPLE: Style.NAMED_TUPLE,
    # The class exists already, and may not be importable, so its attributes are described.
    Kind.DATACLASS: Style.PROTOCOL,
    Kind.OBJECT: Style.PROTOCOL,
}


def describe(module: Module, batches: Sequence[Sketch], sizes: Sequence[int], target: str) -> None:
    """Write the type of `batches`, which had `sizes` samples, and `target` with that type."""
    name = module.name
    whole = _annotate(module, batches, sizes, name, None)
    if whole.hint != name:
        remark = f"  # {whole.comment}" * bool(whole.comment)
        module.add_code(f"{name} = {final(whole.hint)}{remark}", uses=whole.hint)
    module.add_code(
        f"# Or give the function the return type {name}, and pass it as before.\n"
        f"collate_fn: Callable[[list[Any]], {name}] = resolve_name({target!r})",
        uses="Callable Any resolve_name",
    )


def _annotate(
    module: Module, seen: Sequence[Sketch], sizes: Sequence[int], outer: str, field: str | None
) -> Annotation:
    """Annotate the values of one field of class `outer`, or with no `field` the whole batch."""
    present = [(each, size) for each, size in zip(seen, sizes, strict=True) if each.hint != "None"]
    if 0 < len(present) < len(seen):
        values, their_sizes = zip(*present, strict=True)
        inner = _annotate(module, values, their_sizes, outer, field or "value")
        return Annotation(f"{inner.hint} | None", inner.comment)
    first, kinds = seen[0], {each.kind for each in seen}
    ranks = {None if each.shape is None else len(each.shape) for each in seen}
    if {each.hint for each in seen} == {"Tensor"} and len(ranks) == 1 and None not in ranks:
        return module.tensor(seen, sizes)
    if len(kinds) > 1 or not first.fields:
        return Annotation(union(seen), class_remark(seen))
    if names := _class_fields(module, seen):
        name = outer if field is None else module.nested_name(outer, field)
        _add_class(module, seen, sizes, name, names)
        return Annotation(name)
    # A sequence that is as long as the batch holds samples, and any other of one length fields.
    lengths = [len(each.fields) for each in seen]
    if first.kind not in _SEQUENCES or len(set(lengths)) > 1 or lengths == list(sizes):
        return Annotation(union(seen), class_remark(seen))
    columns = zip(*(each.fields.values() for each in seen), strict=True)
    parts = [
        _annotate(module, column, sizes, outer, f"{field or ''}{position}")
        for position, column in enumerate(columns)
    ]
    comment = "; ".join(part.comment for part in parts if part.comment)
    hints = [part.hint for part in parts]
    if first.kind is Kind.LIST:
        return Annotation(f"list[{' | '.join(dict.fromkeys(hints))}]", comment)
    return Annotation(f"tuple[{', '.join(hints)}]", comment)


def _class_fields(module: Module, seen: Sequence[Sketch]) -> list[str]:
    """Return the fields of a class for values of one kind, or none if no class would be true."""
    kind = seen[0].kind
    names = list(dict.fromkeys(field for each in seen for field in each.fields))
    if kind is Kind.MAPPING:
        return names
    usable = [n for n in names if module.can_be_attribute(n) and all(n in e.fields for e in seen)]
    if kind is Kind.NAMED_TUPLE:
        return names if usable == names and TUPLE_METHODS.isdisjoint(names) else []
    return usable if kind in _STYLES else []


def _add_class(
    module: Module, seen: Sequence[Sketch], sizes: Sequence[int], name: str, names: Sequence[str]
) -> None:
    fields: dict[str, Annotation] = {}
    for field in names:
        having = [n for n, each in enumerate(seen) if field in each.fields]
        values, their_sizes = [seen[n].fields[field] for n in having], [sizes[n] for n in having]
        found = _annotate(module, values, their_sizes, name, field)
        always = len(having) == len(seen)
        fields[field] = found if always else Annotation(f"NotRequired[{found.hint}]", found.comment)
    origin = seen[0].origin
    notes = [] if origin == "builtins.dict" else [f"At run time this is a {origin!r}."]
    module.add_class(name, _STYLES[seen[0].kind], fields, notes)
