"""Reads the annotations that a program has, and tells which of them may be replaced."""

import ast
import contextlib
import re

from typedmp._cli.infer.patch.project import Function, Project, last_name, own_nodes, parameters

# An annotation of these words alone says nothing of what a batch holds.
_VAGUE_WORDS = {
    *("Any", "object", "str", "dict", "Dict", "Mapping", "MutableMapping", "list", "List"),
    *("tuple", "Tuple", "Sequence", "Iterable", "Iterator", "DataLoader", "Batches"),
    *("TRAIN_DATALOADERS", "EVAL_DATALOADERS"),
}
_TAKES_ANYTHING = re.compile(r"Any|object|_?[A-Z](_co)?|_?T[A-Z]\w*|(TRAIN|EVAL)_DATALOADERS")
_TAKES_A_MAPPING = re.compile(r"Mapping(\[str, (Any|object)\])?")
_TAKES_A_LOADER = re.compile(r"Sized|(Iterable|Batches)(\[\w+\])?")
# Others, such as `beartype` and `torch.jit.script`, act on a function's annotations.
_PLAIN_DECORATORS = {
    *("staticmethod", "classmethod", "override", "final", "abstractmethod", "property"),
    *("no_grad", "enable_grad", "inference_mode", "autocast", "compile", "rank_zero_only"),
}


def text(annotation: ast.expr | None) -> str:
    """An annotation without its quotes, and without modules before its names."""
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        return re.sub(r"\w+\.(?=\w)", "", annotation.value.strip())
    return re.sub(r"\w+\.(?=\w)", "", ast.unparse(annotation)) if annotation else ""


def unquoted(annotation: ast.expr | None) -> ast.expr | None:
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        with contextlib.suppress(SyntaxError):
            return ast.parse(annotation.value.strip(), mode="eval").body
    return annotation


def is_vague(annotation: ast.expr | None) -> bool:
    words = set(re.findall(r"\w+", spelling := text(annotation)))
    is_of_text = "str" in words and "[str, " not in spelling
    return words <= _VAGUE_WORDS and not is_of_text


def names_the_batch(annotation: ast.expr | None) -> bool:
    """Whether a loader's annotation gives its batches a type. `DataLoader[Sample]` does not."""
    node = unquoted(annotation)
    if is_vague(node) or not isinstance(node, ast.Subscript):
        return False
    if last_name(node.value) == "DataLoader":
        return isinstance(node.slice, ast.Tuple) and not is_vague(node.slice.elts[1])
    return last_name(node.value) in ("Batches", "Iterable", "Iterator", "Generator", "Sequence")


def takes_anything(annotation: ast.expr | None) -> bool:
    return annotation is None or _TAKES_ANYTHING.fullmatch(text(annotation)) is not None


def yields_anything(function: Function | None) -> bool:
    words = set(re.findall(r"\w+", text(function.returns if function else None)))
    return words <= {"Iterable", "Iterator", "Generator", "Any", "object", "None"}


def takes_a_mapping(annotation: ast.expr | None) -> bool:
    return takes_anything(annotation) or _TAKES_A_MAPPING.fullmatch(text(annotation)) is not None


def takes_any_loader(annotation: ast.expr | None) -> bool:
    choices = re.split(
        r" \| |, (?![^\[]*\])", re.sub(r"^(Union|Optional)\[(.*)\]$", r"\2", text(annotation))
    )
    return takes_anything(annotation) or any(
        _TAKES_A_LOADER.fullmatch(each) or _TAKES_ANYTHING.fullmatch(each) for each in choices
    )


def is_annotated(function: Function) -> bool:
    """Whether mypy, as it comes, checks the function's body."""
    arguments = (node for node in ast.walk(function.args) if isinstance(node, ast.arg))
    return function.returns is not None or any(each.annotation for each in arguments)


def has_plain_decorators(function: Function) -> bool:
    names = (each.func if isinstance(each, ast.Call) else each for each in function.decorator_list)
    return set(map(last_name, names)) <= _PLAIN_DECORATORS


def has_default(function: Function, parameter: ast.arg) -> bool:
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return parameter in positional[len(positional) - len(arguments.defaults) :] or any(
        each is parameter and default is not None for each, default in keywords
    )


def is_generator(function: Function) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(function))


def returns(function: Function) -> list[ast.Return]:
    return [node for node in own_nodes(function) if isinstance(node, ast.Return)]


def always_returns(body: list[ast.stmt]) -> bool:
    match body[-1:]:
        case [ast.Return() | ast.Raise()]:
            return True
        case [ast.If() as last]:
            return always_returns(last.body) and always_returns(last.orelse)
        case [ast.With() as last]:
            return always_returns(last.body)
        case _:
            return False


def arguments(project: Project, call: ast.Call, function: Function) -> dict[ast.arg, ast.expr]:
    """Match a call's arguments, up to any `*`, to a function's parameters."""
    positional = [*function.args.posonlyargs, *function.args.args]
    is_static = "staticmethod" in map(last_name, function.decorator_list)
    if isinstance(project.parent.get(function), ast.ClassDef) and not is_static:
        is_unbound = bool(call.args) and last_name(call.args[0]) == "self"
        positional = positional[0 if is_unbound and last_name(call.func) == "__init__" else 1 :]
    found: dict[ast.arg, ast.expr] = {}
    for parameter, argument in zip(positional, call.args, strict=False):
        if isinstance(argument, ast.Starred):
            break
        found[parameter] = argument
    keywords = {each.arg: each.value for each in call.keywords}
    return found | {
        each: keywords[each.arg] for each in parameters(function) if each.arg in keywords
    }
