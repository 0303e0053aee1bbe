"""`collate_as`: read a declared type of batch into a plan for building it.

Annotations are `Any` here because they are objects of many private classes.
"""

import dataclasses
import inspect
import sys
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Generic, TypeVar, cast, get_args, get_origin

import typing_extensions
from torch import Tensor
from torch.nn import Parameter
from typing_extensions import get_type_hints, is_typeddict

from typedmp._data.declared.fields import (
    AsSubclass,
    Collator,
    EveryKey,
    EveryPosition,
    Field,
    Gather,
    Nullable,
    Record,
    stack,
)
from typedmp._data.declared.shaped import Shaped, check_shapes, is_jaxtyping
from typedmp._data.declared.variable import Jagged, Pad, jag, pad

B = TypeVar("B")

_UNIONS = (typing.Union, types.UnionType)
_KEY_MARKS = (typing.Required, typing.NotRequired, typing_extensions.ReadOnly)
# As for a checker, an int will do for a float.
_PROMOTIONS: dict[type, tuple[type, ...]] = {float: (float, int), complex: (complex, float, int)}
_SUPPORTED = (
    "Tensor, Annotated[Tensor, Pad(value)], Annotated[Tensor, Jagged()], list[X], a dataclass, "
    "a NamedTuple, a TypedDict, tuple[...] or dict[str, X], or one of these | None"
)


def collate_as(batch_type: type[B]) -> Callable[[Sequence[object]], B]:
    """Return a `collate_fn` that builds batches of `batch_type`, so that loaders have that type.

    `batch_type` is a dataclass, a NamedTuple, a TypedDict or a `tuple[...]`. Each field's
    annotation says how the samples' values are merged:

    - `Tensor`: stacked, from tensors, arrays, numbers or lists of numbers. Python's floats become
      float64.
    - a subclass, such as torchvision's `tv_tensors.Image`: stacked into an instance of it
    - `Annotated[Tensor, Pad(0)]`: padded to the largest in the batch, then stacked
    - `Annotated[Tensor, Jagged()]`: joined into a nested tensor
    - jaxtyping's `Float[Tensor, "batch 3 h w"]` in place of `Tensor`: the same, and each batch is
      held to that dtype and shape, with named axes equal across fields
    - `list[X]`: gathered unchanged
    - `X | None`: None if no sample has a value
    - another such type, or `dict[str, X]`: field by field

    Fields are found by name in mappings and objects, which may hold more, and by position in
    tuples and lists. A field with a default may be absent from the samples.

    Args:
        batch_type: The class of the batches. `typedmp infer` can write it for you.

    Raises:
        TypeError: A field's type cannot be built. A sample that does not fit raises later, when
            its batch is made, with an error that names the field.

    Example:
        >>> from typing import NamedTuple
        >>> from torch import Tensor
        >>> from typedmp import collate_as
        >>> class Batch(NamedTuple):
        ...     label: Tensor
        ...     path: list[str]
        >>> collate_as(Batch)([(1, "a.jpg"), (0, "b.jpg")])
        Batch(label=tensor([1, 0]), path=['a.jpg', 'b.jpg'])
    """
    caller = sys._getframe(1).f_locals  # pyright: ignore[reportPrivateUsage]  # documented
    title = _title(batch_type)
    planner = _Planner(caller)
    plan = planner.plan(batch_type, title)
    if isinstance(plan, Record) and len(plan.fields) == 1 and plan.build is not None:
        plan = dataclasses.replace(plan, takes_bare_samples=True)
    typed = cast("Callable[[Sequence[object]], B]", plan)  # it was made from B
    return _CollateAs(title, typed, planner.has_shapes)


@dataclasses.dataclass(frozen=True, repr=False)
class _CollateAs(Generic[B]):
    """What `collate_as` returns. Unlike a closure, it can be pickled for spawned workers."""

    title: str
    plan: Callable[[Sequence[object]], B]
    has_shapes: bool

    def __call__(self, samples: Sequence[object]) -> B:
        if not len(samples):
            raise ValueError(f"{self!r} needs at least one sample")
        batch = self.plan(samples)
        if self.has_shapes:
            check_shapes(self.plan, batch, self.title)
        return batch

    def __repr__(self) -> str:
        return f"collate_as({self.title})"


class _Planner:
    """Turns annotations into collators."""

    def __init__(self, caller: Mapping[str, object]) -> None:
        # String annotations may name classes that are local to the calling function.
        self._caller = caller
        self._open: list[object] = []
        self.has_shapes = False

    def plan(self, declared: Any, where: str) -> Collator:
        declared = _unalias(declared)
        origin, arguments = get_origin(declared), get_args(declared)
        kind: Any = origin or declared
        if origin is Annotated:
            return self._annotated(arguments[0], arguments[1:], where)
        if origin in _UNIONS and len(arguments) == 2 and type(None) in arguments:
            return Nullable(self.plan(_without_none(arguments), where))
        if _is_tensor_class(declared):
            return _tensor_plan(declared)
        if is_jaxtyping(declared):
            return self._shaped(declared, where)
        if kind in (list, Sequence):
            return Gather(_title(declared), _classes(arguments[0]) if arguments else (object,))
        if origin is tuple and arguments[1:] == (...,):
            return EveryPosition(_title(declared), self.plan(arguments[0], f"{where}[...]"))
        if origin is tuple and arguments:
            fields = (Field(str(i), self.plan(a, f"{where}[{i}]")) for i, a in enumerate(arguments))
            return Record(_title(declared), tuple(fields), None)
        if origin in (dict, Mapping) and arguments[:1] == (str,):
            return EveryKey(_title(declared), self.plan(arguments[1], f"{where}[...]"))
        if is_typeddict(kind) or dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
            return self._record(declared, where)
        raise _refusal(where, f"{_title(declared)} cannot hold a batch. Use {_SUPPORTED}")

    def _annotated(self, declared: Any, notes: Sequence[object], where: str) -> Collator:
        if any(note is Pad or note is Jagged for note in notes):
            raise _refusal(where, "Pad and Jagged must be called: Pad(0), Jagged()")
        marks = [note for note in notes if isinstance(note, Pad | Jagged)]
        plain = self.plan(declared, where)
        if not marks:
            return plain
        collate = partial(pad, value=marks[0].value) if isinstance(marks[0], Pad) else jag
        marked = _in_place_of_stack(plain, collate)
        if len(marks) > 1 or marked is None:
            raise _refusal(where, "one Pad or Jagged goes on a Tensor, and on nothing else")
        return marked

    def _shaped(self, declared: Any, where: str) -> Shaped:
        if not _is_tensor_class(declared.array_type):
            example = 'Annotated[Int[Tensor, "batch n"], Pad(0)]'
            problem = f"a jaxtyping field is of Tensor, with any Pad or Jagged outside: {example}"
            raise _refusal(where, problem)
        self.has_shapes = True
        return Shaped(_tensor_plan(declared.array_type), declared.dtype, declared.dim_str)

    def _record(self, declared: Any, where: str) -> Record:
        kind: Any = get_origin(declared) or declared
        if not isinstance(kind, type):
            raise _refusal(where, "pass the class, not an instance of it")
        if declared in self._open:
            raise _refusal(where, f"{_title(declared)} contains itself")
        hints = self._hints(kind, where)
        variables: Sequence[object] = getattr(kind, "__parameters__", ())
        bound = dict[object, object](zip(variables, get_args(declared), strict=False))
        self._open.append(declared)
        fields: list[Field] = []
        for name, omissible in _field_names(kind, hints).items():
            if name not in hints:
                raise _refusal(f"{where}.{name}", "the field has no annotation")
            hint = _substitute(_unmarked(hints[name]), bound)
            fields.append(Field(name, self.plan(hint, f"{where}.{name}"), omissible))
        self._open.pop()
        built = {field.name for field in fields}
        derived = tuple(
            Field(name, self._shaped(hint, f"{where}.{name}"))
            for name, hint in hints.items()
            if name not in built and is_jaxtyping(hint) and _is_tensor_class(hint.array_type)
        )
        return Record(kind.__name__, tuple(fields), dict if is_typeddict(kind) else kind, derived)

    def _hints(self, kind: type, where: str) -> dict[str, Any]:
        names: dict[str, object] = {}
        while True:
            try:
                return get_type_hints(kind, localns=names or None, include_extras=True)
            except NameError as error:
                known = {**self._caller, kind.__name__: kind}
                if error.name is None or error.name in names or error.name not in known:
                    advice = "Annotations are read at run time, so not under TYPE_CHECKING"
                    raise _refusal(where, f"{error}. {advice}") from None
                names[error.name] = known[error.name]


def _is_tensor_class(declared: object) -> bool:
    """Whether it is `Tensor`, or a subclass that holds its elements as a `Tensor` does."""
    if not isinstance(declared, type) or not issubclass(declared, Tensor):
        return False
    added = {name for base in declared.__mro__ if base is not Tensor for name in vars(base)}
    return "__torch_dispatch__" not in added and not issubclass(declared, Parameter)


def _tensor_plan(kind: type[Tensor]) -> Collator:
    return stack if kind is Tensor else AsSubclass(stack, kind)


def _in_place_of_stack(plan: Collator, collate: Collator) -> Collator | None:
    """Return the plan of a tensor field with another way to batch it, or None for other fields."""
    if isinstance(plan, AsSubclass) and collate is jag:  # a nested tensor has a class of its own
        return None
    if not isinstance(plan, Nullable | Shaped | AsSubclass):
        return collate if plan is stack else None
    inner = _in_place_of_stack(plan.inner, collate)
    return None if inner is None else dataclasses.replace(plan, inner=inner)


def _field_names(kind: Any, hints: Mapping[str, Any]) -> dict[str, bool]:
    """Map the fields of a record to whether it can be built without them."""
    if is_typeddict(kind):
        # Under string annotations the class itself does not see Required and NotRequired.
        return {
            name: typing.NotRequired in (marks := _key_marks(hint))
            or (typing.Required not in marks and name in kind.__optional_keys__)
            for name, hint in hints.items()
        }
    parameters = inspect.signature(kind).parameters.values()
    return {p.name: p.default is not inspect.Parameter.empty for p in parameters}


def _key_marks(hint: Any) -> list[object]:
    origin = get_origin(hint)
    return [origin, *_key_marks(get_args(hint)[0])] if origin in (*_KEY_MARKS, Annotated) else []


def _unmarked(hint: Any) -> Any:
    """Strip the wrappers that say nothing of the value: Required, InitVar and the like."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (*_KEY_MARKS, typing.Final):
        return _unmarked(arguments[0])
    if origin is Annotated:
        return cast("Any", Annotated)[(_unmarked(arguments[0]), *arguments[1:])]
    return hint.type if hint.__class__ is dataclasses.InitVar else hint


def _substitute(hint: Any, bound: Mapping[object, object]) -> Any:
    if isinstance(hint, TypeVar):
        return bound.get(hint, hint)
    parameters = getattr(hint, "__parameters__", ()) if get_origin(hint) else ()
    return hint[tuple(bound.get(p, p) for p in parameters)] if parameters else hint


def _unalias(hint: Any) -> Any:
    """See through `type X = ...` and NewType."""
    while hasattr(hint, "__supertype__") or (hasattr(hint, "__value__") and not get_origin(hint)):
        hint = hint.__supertype__ if hasattr(hint, "__supertype__") else hint.__value__
    return hint


def _without_none(members: Sequence[object]) -> object:
    return next(member for member in members if member is not type(None))


def _classes(hint: Any) -> tuple[type, ...]:
    """Return the classes that a value of this type may have, as far as `isinstance` can tell."""
    hint = _unalias(hint)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _classes(arguments[0])
    if origin in _UNIONS:
        return tuple(kind for member in arguments for kind in _classes(member))
    if origin is typing.Literal:
        return tuple(map(type, arguments))
    kind = type(None) if hint is None else origin or hint
    if is_typeddict(kind):
        return (dict,)
    if kind is Any or not isinstance(kind, type) or typing_extensions.is_protocol(kind):
        return (object,)
    return _PROMOTIONS.get(kind, (kind,))


def _title(declared: object) -> str:
    if isinstance(declared, type):
        return declared.__name__
    return repr(declared).replace("typing.", "").replace("torch.Tensor", "Tensor")


def _refusal(where: str, reason: str) -> TypeError:
    return TypeError(f"collate_as cannot build {where}: {reason}.")
