"""Declares the batch that `collate_as` can build from the samples that were seen."""

from collections import Counter
from collections.abc import Sequence

from typedmp._cli.infer.module import Annotation, Module, Style, class_remark
from typedmp._cli.infer.sketch import Kind, Sketch, union

_POSITIONAL = {Kind.TUPLE, Kind.LIST}
_NAMED = ({Kind.MAPPING}, {Kind.NAMED_TUPLE}, {Kind.DATACLASS}, {Kind.OBJECT})
_MOST_NOTES = 10


def declare(module: Module, samples: Sequence[Sketch], style: Style) -> None:
    """Write the batch class and the `collate_fn` that builds it."""
    name, kinds = module.name, {sample.kind for sample in samples}
    counts = Counter(field for sample in samples for field in sample.fields)
    common = [field for field, count in counts.items() if count == len(samples)]
    is_number_list = kinds == {Kind.LIST} and _can_stack(samples)
    notes: list[str] = []
    if kinds in _NAMED and common:
        columns = {field: [sample.fields[field] for sample in samples] for field in common}
        partial = [field for field in counts if field not in columns]
        notes = [
            f"{field!r} is left out: only {counts[field]} of {len(samples)} samples have it."
            for field in partial[:_MOST_NOTES]
        ]
        if len(partial) > _MOST_NOTES:
            notes.append(f"So are {len(partial) - _MOST_NOTES} more fields.")
    elif kinds <= _POSITIONAL and _have_same_fields(samples) and not is_number_list:
        columns = {f"field_{n}": [sample.fields[n] for sample in samples] for n in common}
        notes = ["The samples' values are matched by position, so rename the fields as you like."]
    else:
        _declare_single_field(module, samples, style)
        return
    fields = {field: _field(module, seen, style, name, field) for field, seen in columns.items()}
    module.add_class(name, style, fields, notes)
    module.add_code(f"collate_fn = collate_as({name})", uses="collate_as")


def _declare_single_field(module: Module, samples: Sequence[Sketch], style: Style) -> None:
    name = module.name
    module.add_class(name, style, {"value": _field(module, samples, style, name, "value")})
    if all(sample.kind is Kind.PLAIN and _is_bare(sample) for sample in samples):
        module.add_code(f"collate_fn = collate_as({name})", uses="collate_as")
        return
    module.add_code(f"_collate = collate_as({name})", uses="collate_as")
    module.add_code(
        f"def collate_fn(samples: Sequence[object]) -> {name}:\n"
        "    return _collate([(sample,) for sample in samples])",
        uses="Sequence",
    )


def _is_bare(sample: Sketch) -> bool:
    """Whether `collate_as` takes the whole sample for a class's only field."""
    return sample.hint.startswith(("Tensor", "np.", "bool", "int", "float", "str", "bytes"))


def _field(
    module: Module, seen: Sequence[Sketch], style: Style, outer: str, field: str
) -> Annotation:
    kinds = {each.kind for each in seen}
    if Kind.NAMED_TUPLE not in kinds and _can_stack(seen):
        tensor = module.tensor(seen, None)
        if len({each.shape for each in seen}) == 1:
            return tensor
        return Annotation(f"Annotated[{tensor.hint}, Pad(0)]", tensor.comment)
    if _have_same_fields(seen):
        columns = {name: [each.fields[name] for each in seen] for name in seen[0].fields}
        if kinds in _NAMED:
            name = module.nested_name(outer, field)
            fields = {key: _field(module, part, style, name, key) for key, part in columns.items()}
            module.add_class(name, style, fields)
            return Annotation(name)
        # A list may only happen to have one length, unless it is of tensors, such as crops.
        of_arrays = all(_is_array(each) for part in columns.values() for each in part)
        if kinds == {Kind.TUPLE} or (kinds <= _POSITIONAL and of_arrays):
            parts = [_field(module, part, style, outer, field + n) for n, part in columns.items()]
            comment = "; ".join(part.comment for part in parts if part.comment)
            return Annotation(f"tuple[{', '.join(part.hint for part in parts)}]", comment)
    return Annotation(f"list[{union(seen)}]", class_remark(seen))


def _is_array(seen: Sketch) -> bool:
    return seen.shape is not None and seen.hint.startswith(("Tensor", "np.ndarray"))


def _can_stack(seen: Sequence[Sketch]) -> bool:
    """Whether all become tensors of one rank."""
    ranks = {None if each.shape is None else len(each.shape) for each in seen}
    return len(ranks) == 1 and None not in ranks and any(each.dtype for each in seen)


def _have_same_fields(seen: Sequence[Sketch]) -> bool:
    return bool(seen[0].fields) and all(e.fields.keys() == seen[0].fields.keys() for e in seen)
