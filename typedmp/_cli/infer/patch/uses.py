"""Fits each made-up type to what the program does with its batches.

A `TypedDict` allows less than the dict that it describes: its `items()` are objects, and it is
refused where a `dict` is expected. Such a use gets a cast back, so that correct code has no error.
A key or an attribute that nothing in the program can supply is left to be one.
"""

import ast

from typedmp._cli.infer.patch import calls, signatures
from typedmp._cli.infer.patch.batches import is_moved
from typedmp._cli.infer.patch.plan import Plan
from typedmp._cli.infer.patch.project import Function, last_name
from typedmp._cli.infer.patch.types import ANY, MOVES, TENSOR, Form, Type

_TAKE_ANYTHING = {"print", "isinstance", "type", "id", "str", "repr", "hasattr", "getattr", "cast"}
_NEED = {"len": "__len__", **dict.fromkeys(("iter", "list", "sorted", "set"), "__iter__")}
_KEEP_A_TENSOR = MOVES | {
    *("float", "half", "long", "int", "bool", "double", "bfloat16", "type_as", "view", "reshape"),
    *("squeeze", "unsqueeze", "permute", "transpose", "flatten", "clamp", "masked_fill"),
}


def fit(plan: Plan) -> None:
    uses = _Uses(plan)
    for variable, batch in plan.batches.items():
        for load in variable.loads:
            uses.follow(load, batch)
    for function, batch in plan.results.items():
        for call in plan.project.calls_of(function):
            uses.follow(call, batch)
    for name in plan.project.mentions["next"]:
        uses.follow_next(plan.project.parent[name])
    uses.settle_keys()


def _text(node: ast.AST) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


class _Uses:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._project = plan, plan.project
        self._visited: set[ast.expr] = set()
        self._reads: list[tuple[ast.Subscript, Type, str]] = []
        self._guards: set[tuple[Type, str, Function | None]] = set()

    def follow(self, node: ast.expr, batch: Type) -> None:
        """Look at the use of an expression that has the type `batch`."""
        if node in self._visited or node in self._plan.casts:
            return
        self._visited.add(node)
        if batch.is_record:
            if hint := self._use(node, batch):
                self._plan.casts[node] = hint
        elif batch.is_sequence and not self._suits_a_sequence(node, batch):
            self._plan.casts[node] = ANY

    def follow_next(self, call: ast.AST) -> None:
        """A checker types `next(iterator)` also where no plain assignment takes its result."""
        if not isinstance(call, ast.Call) or last_name(call.func) != "next" or not call.args:
            return
        batch, parent = self._plan.item_of(call.args[0]), self._project.parent[call]
        if not isinstance(batch, Type):
            return
        if isinstance(parent, ast.NamedExpr):
            for load in self._project.variable[parent.target].loads:
                self.follow(load, batch)
        elif not isinstance(parent, ast.Assign):
            self.follow(call, batch)

    def settle_keys(self) -> None:
        """Judge the keys that are read, now that those that are written or tested are known."""
        made = {_text(key) for node in self._project.file_of for key in _keys_made_by(node)}
        for read, batch, key in self._reads:
            if key not in batch.fields and (key in made or self._plan.evidence.has_run(read)):
                _add_optional(batch, key)
            is_guarded = (batch, key, self._project.function_around(read)) in self._guards
            if key not in batch.fields:
                self._plan.notes[read] = f"no batch had the key {key!r}, so this is now an error"
            elif key in batch.optional and batch.form is Form.TYPED_DICT and not is_guarded:
                self._plan.casts[read.value] = batch.as_dict

    def _use(self, node: ast.expr, batch: Type) -> str | None:
        """Return the hint that a record must be cast to for this use, if any."""
        match parent := self._project.parent[node]:
            case ast.Subscript() if parent.value is node:
                return self._subscript(parent, batch)
            case ast.Attribute() | ast.keyword(arg=None) if batch.is_sequence:
                return ANY
            case ast.Assign(targets=[ast.Tuple() as names]) if batch.is_sequence:
                return None if batch.is_positional else self._unpack(names, batch)
            case ast.Attribute():
                return self._attribute(parent, batch)
            case ast.keyword(arg=None):
                return None if batch.form is Form.TYPED_DICT else batch.as_dict
            case ast.Call() | ast.keyword():
                call = parent if isinstance(parent, ast.Call) else self._project.parent[parent]
                return (
                    None
                    if isinstance(call, ast.Call) and self._may_pass(call, node, batch)
                    else ANY
                )
            case ast.Compare(ops=[ast.In() | ast.NotIn()]) if parent.left is not node:
                self._guard(parent, batch, _text(parent.left))
                return self._need(batch, "__contains__")
            case ast.For() | ast.comprehension() | ast.Starred():
                return ANY if batch.form is Form.SEQUENCE else self._need(batch, "__iter__")
            case ast.Assign(targets=[ast.Name() as name]):
                return self._assign(name, batch)
            case ast.Return():
                return self._return(parent, batch)
            case ast.Yield():
                return self._yield(parent)
            case ast.Dict() if batch.is_mapping and parent.keys[parent.values.index(node)] is None:
                return batch.as_dict.replace(TENSOR, ANY)
            case ast.Compare() | ast.If() | ast.UnaryOp() | ast.Expr() | ast.Delete():
                return None
            case ast.FormattedValue() | ast.Assert() | ast.While():
                return None
            case _:
                return ANY

    def _need(self, batch: Type, method: str) -> str | None:
        if batch.form is Form.PROTOCOL:
            if method not in batch.methods:
                return ANY
            batch.used.add(method)
        return None

    def _guard(self, node: ast.expr, batch: Type, key: str | None) -> None:
        if key is not None and batch.is_mapping:
            self._guards.add((batch, key, self._project.function_around(node)))
            if key not in batch.fields:
                _add_optional(batch, key)

    def _subscript(self, node: ast.Subscript, batch: Type) -> str | None:
        key, is_read = _text(node.slice), isinstance(node.ctx, ast.Load)
        position = str(node.slice.value) if isinstance(node.slice, ast.Constant) else ""
        if batch.is_sequence and is_read and key is None and position in batch.fields:
            self.follow(node, batch.fields[position])
            return None
        if not batch.is_mapping:
            return ANY
        if key is None or isinstance(node.ctx, ast.Del):
            is_number = isinstance(node.slice, ast.Constant | ast.Slice)
            return batch.as_dict if is_read and not is_number else ANY
        if is_read:
            self._reads.append((node, batch, key))
            if key in batch.fields:
                self.follow(node, batch.fields[key])
            return None
        self._guard(node, batch, key)
        if not self._keeps_type(node, batch.fields[key]):
            batch.fields[key] = Type(Form.VALUE)
        return self._need(batch, "__setitem__")

    def _keeps_type(self, target: ast.expr, field: Type) -> bool:
        """Whether an assignment is like `batch["x"] = batch["x"].to(device)`."""
        value = self._plan.value_of(target)
        if value is None:
            return field.hint == TENSOR and isinstance(self._project.parent[target], ast.AugAssign)
        while ast.unparse(value) != ast.unparse(target):
            match value:
                case ast.Call(func=ast.Attribute(value=inner, attr=name)) if name in _KEEP_A_TENSOR:
                    value = inner
                case ast.BinOp(left=inner) | ast.Subscript(value=inner):
                    value = inner
                case _:
                    return False
        return field.hint == TENSOR

    def _attribute(self, node: ast.Attribute, batch: Type) -> str | None:
        name, call = node.attr, self._project.parent[node]
        arguments = call.args if isinstance(call, ast.Call) and call.func is node else None
        key = _text(arguments[0]) if arguments else None
        if name in ("get", "setdefault"):
            self._guard(node, batch, key)
        if batch.form is Form.TYPED_DICT:
            if name == "keys" or (name == "get" and key is not None):
                return None
            if name in ("items", "values", "get", "pop", "copy"):
                return batch.as_dict.replace(TENSOR, ANY) if name == "copy" else batch.as_dict
            return ANY
        is_field = name in batch.fields and (not batch.is_mapping or "__getattr__" in batch.members)
        if isinstance(node.ctx, ast.Store) and is_field:
            if not self._keeps_type(node, batch.fields[name]):
                batch.fields[name] = Type(Form.VALUE)
        elif not (is_field or name in batch.members or self._may_exist(node)):
            self._plan.notes[node] = f"no batch had the attribute `{name}`, so this is now an error"
            return None
        batch.used.add(name)
        if name in MOVES and name in batch.methods and isinstance(call, ast.Call):
            self.follow(call, batch)
        elif is_field:
            self.follow(node, batch.fields[name])
        return None

    def _may_exist(self, node: ast.Attribute) -> bool:
        """Whether the program was seen to find an attribute, or sets it or tests for it."""
        stores = (getattr(each, "ctx", None) for each in self._project.mentions[node.attr])
        tests = (self._project.parent[each] for each in self._project.mentions["hasattr"])
        return (
            self._plan.evidence.has_run(node)
            or any(isinstance(each, ast.Store) for each in stores)
            or any(isinstance(t, ast.Call) and node.attr in map(_text, t.args) for t in tests)
        )

    def _may_pass(self, call: ast.Call, argument: ast.expr, batch: Type) -> bool:
        name = last_name(call.func)
        if isinstance(call.func, ast.Name) and name in _TAKE_ANYTHING:
            return True
        if isinstance(call.func, ast.Name) and name in _NEED:
            return self._need(batch, _NEED[name]) is None
        receivers = calls.receivers(self._plan, call, argument)
        is_dict = batch.form is Form.TYPED_DICT
        takes = signatures.takes_a_mapping if is_dict else signatures.takes_anything
        if receivers is None or not all(
            self._plan.batches.get(self._project.variable[each]) is batch
            if each in self._plan.annotations
            else takes(each.annotation) or _names(each.annotation, batch)
            for each in receivers
        ):
            return False
        # A generic function, such as `to_device`, may hand the type back.
        others = (each for each in receivers if each not in self._plan.annotations)
        if any(signatures.text(each.annotation) not in ("", "Any") for each in others):
            self._follow_result(call, batch)
        return True

    def _follow_result(self, call: ast.Call, batch: Type) -> None:
        match self._project.parent[call]:
            case ast.Assign(targets=[ast.Name() as name]):
                variable = self._project.variable[name]
                if self._plan.evidence.batches(self._plan.evidence.held(variable)):
                    self.follow(call, batch)
            case _:
                pass

    def _unpack(self, names: ast.Tuple, batch: Type) -> str | None:
        if len(names.elts) != len(batch.fields):
            return ANY
        for name, field in zip(names.elts, batch.fields.values(), strict=True):
            if field.is_record and (not isinstance(name, ast.Name) or self._assign(name, field)):
                return ANY
        return None

    def _assign(self, name: ast.Name, batch: Type) -> str | None:
        variable = self._project.variable[name]
        if variable in self._plan.batches:
            return None if self._plan.batches[variable] is batch else ANY
        others = [self._plan.value_of(each) for each in variable.bindings if each is not name]
        if variable.bindings[0] is not name or not all(map(is_moved, others)):
            return ANY
        self._plan.casts.update({value: batch.hint for value in others if value})
        for load in variable.loads:
            self.follow(load, batch)
        return None

    def _return(self, statement: ast.Return, batch: Type) -> str | None:
        function = self._project.function_around(statement)
        if function is None or self._plan.results.get(function) is batch:
            return None
        if function.returns is None:
            self._plan.annotations.setdefault(function, ANY)  # or pyright would pass the type on
            return None
        is_taken = signatures.takes_anything(function.returns) or _names(function.returns, batch)
        return None if is_taken else ANY

    def _yield(self, node: ast.Yield) -> str | None:
        function = self._project.function_around(node)
        if function is not None and function.returns is None:
            self._plan.annotations.setdefault(function, ANY)  # as for a result
        return None if signatures.yields_anything(function) else ANY

    def _suits_a_sequence(self, node: ast.expr, batch: Type) -> bool:
        """Code for other kinds of batch, in a branch that did not run, must not get errors."""
        has_one_length = batch.body.startswith("tuple") and not batch.body.endswith(", ...]")
        match parent := self._project.parent[node]:
            case ast.Subscript(slice=index, ctx=ctx) if parent.value is node:
                is_fixed = not batch.body.startswith("list") and not isinstance(ctx, ast.Load)
                is_past = isinstance(index, ast.Constant) and str(index.value) not in batch.fields
                return not (is_fixed or _text(index) or (is_past and has_one_length))
            case ast.Attribute():
                return hasattr(list if batch.body.startswith("list") else tuple, parent.attr)
            case ast.Assign(targets=[ast.Tuple() as names]) if has_one_length:
                return len(names.elts) == len(batch.fields)
            case ast.keyword(arg=None):
                return False
            case ast.Yield():
                return signatures.yields_anything(self._project.function_around(parent))
            case ast.Call() | ast.keyword():
                call = parent if isinstance(parent, ast.Call) else self._project.parent[parent]
                found = (
                    calls.receivers(self._plan, call, node) if isinstance(call, ast.Call) else ()
                )
                own = (each for each in found or () if each in self._project.file_of)
                return all(
                    e in self._plan.annotations or signatures.takes_anything(e.annotation)
                    for e in own
                )
            case _:
                return True


def _names(annotation: ast.expr | None, batch: Type) -> bool:
    return batch.existing is not None and signatures.text(annotation) == batch.existing.name


def _add_optional(batch: Type, key: str) -> None:
    batch.fields[key] = Type(Form.VALUE)
    batch.optional.add(key)


def _keys_made_by(node: ast.AST) -> list[ast.AST]:
    match node:
        case ast.Dict():
            return [key for key in node.keys if key is not None]
        case ast.Subscript(ctx=ast.Store()):
            return [node.slice]
        case ast.Call(func=ast.Name(id="dict") | ast.Attribute(attr="update")):
            return [ast.Constant(each.arg) for each in node.keywords]
        case _:
            return []
