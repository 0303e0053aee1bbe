"""Makes the planned changes in one file with LibCST, which keeps every other character."""

import ast
import importlib.util
from collections.abc import Mapping
from typing import TypeAlias

import libcst as cst
from libcst.metadata import CodeRange, MetadataWrapper, PositionProvider

from typedmp._cli.infer.patch.header import Header
from typedmp._cli.infer.patch.plan import Plan
from typedmp._cli.infer.patch.project import File, Variable, last_name
from typedmp._cli.infer.patch.types import ANY

_Point: TypeAlias = tuple[int, int]
_Statement: TypeAlias = cst.SimpleStatementLine | cst.BaseCompoundStatement
# Without parentheses, these would not be one argument of `cast`.
_NEED_PARENTHESES = cst.Tuple | cst.Yield | cst.GeneratorExp


def rewrite(plan: Plan, file: File, homes: Mapping[str, File]) -> bytes:
    wrapper = MetadataWrapper(cst.parse_module(file.data), unsafe_skip_copy=True)
    module = wrapper.visit(_Rewriter(plan, file, homes))
    # A key that the file's encoding lacks is in quotes, where an escape means the same.
    return module.code.encode(module.encoding, "backslashreplace")


def _first_statement(plan: Plan, variable: Variable) -> ast.stmt:
    """The statement that first binds a variable, or the nearest that starts a line."""
    lines = importlib.util.decode_source(plan.project.file_of[variable.scope].data).split("\n")
    return next(
        node
        for node in plan.project.ancestors(variable.bindings[0])
        if isinstance(node, ast.stmt)
        if not (line := lines[node.lineno - 1])[: node.col_offset].strip()
        if not line.lstrip().startswith("elif")
    )


class _Rewriter(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, plan: Plan, file: File, homes: Mapping[str, File]) -> None:
        super().__init__()
        self._lines = importlib.util.decode_source(file.data).split("\n")
        here = plan.project.file_of
        self._casts = {self._span(n): h for n, h in plan.casts.items() if here[n] is file}
        self._hints = {self._span(n)[0]: h for n, h in plan.annotations.items() if here[n] is file}
        self._declared: dict[_Point, dict[str, str]] = {}
        for variable, hint in plan.declarations.items():
            if here[variable.scope] is file:
                start = self._span(_first_statement(plan, variable))[0]
                self._declared.setdefault(start, {})[variable.name] = hint
        first = min(
            line for line, _ in [*(s for s, _ in self._casts), *self._hints, *self._declared]
        )
        self._header_line = _end_of_imports(file.tree, first)
        above = sum(each.lineno <= self._header_line for each in file.tree.body)
        self._header = Header(plan, file, homes, above)
        self._are_lazy = any(
            isinstance(each, ast.ImportFrom) and each.module == "__future__"
            for each in file.tree.body
            if "annotations" in (alias.name for alias in getattr(each, "names", ()))
        )
        self._quotes: list[str] = []
        self._functions = 0

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.FormattedString):
            self._quotes.append(node.end[0])
        self._functions += isinstance(node, cst.FunctionDef)
        # `f"{x=}"` prints its own source.
        return not (isinstance(node, cst.FormattedStringExpression) and node.equal)

    # LibCST's own signature is generic in the node, which `isinstance` cannot narrow.
    def on_leave(  # type: ignore[override]
        self, original_node: cst.CSTNode, updated_node: cst.CSTNode
    ) -> cst.CSTNode | cst.FlattenSentinel[_Statement]:
        node = updated_node
        if isinstance(node, cst.FormattedString):
            self._quotes.pop()
        if isinstance(node, cst.Module) and isinstance(original_node, cst.Module):
            return self._add_header(original_node, node)
        if isinstance(node, cst.BaseExpression) and isinstance(original_node, cst.BaseExpression):
            return self._cast(original_node, node)
        if not isinstance(node, cst.Param | cst.SimpleStatementLine | cst.BaseCompoundStatement):
            return node
        start = self._range(original_node)[0]
        if isinstance(node, cst.Param):
            hint = self._hints.get(start)
            return node.with_changes(annotation=self._annotation(hint)) if hint else node
        if isinstance(node, cst.FunctionDef):
            self._functions -= 1
            if hint := self._hints.get(start):
                return node.with_changes(returns=self._annotation(hint))
        return self._declare(node, self._declared.pop(start, {}))

    def _span(self, node: ast.expr | ast.stmt | ast.arg) -> tuple[_Point, _Point]:
        """Python counts columns in bytes, and LibCST in characters."""

        def point(line: int, column: int) -> _Point:
            return line, len(self._lines[line - 1].encode()[:column].decode(errors="ignore"))

        end = point(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return point(node.lineno, node.col_offset), end

    def _range(self, node: cst.CSTNode) -> tuple[_Point, _Point]:
        found = self.get_metadata(PositionProvider, node)
        assert isinstance(found, CodeRange)
        return (found.start.line, found.start.column), (found.end.line, found.end.column)

    def _annotation(self, hint: str, *, is_evaluated: bool = True) -> cst.Annotation:
        text = self._header.spell(hint)
        needs_quotes = is_evaluated and not self._are_lazy and "<" in hint.replace(ANY, "")
        return cst.Annotation(cst.parse_expression(f'"{text}"' if needs_quotes else text))

    def _cast(self, original: cst.BaseExpression, node: cst.BaseExpression) -> cst.BaseExpression:
        span = self._range(original)
        if isinstance(original, cst.Tuple | cst.GeneratorExp) and original.lpar:
            span = self._range(original.lpar[-1])[0], self._range(original.rpar[0])[1]
        quote = next((each for each in "\"'" if each not in self._quotes), None)
        if span not in self._casts or quote is None:
            return node
        hint = self._header.spell(self._casts.pop(span))
        if isinstance(node, _NEED_PARENTHESES) and not node.lpar:
            node = node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        arguments = [cst.Arg(cst.SimpleString(f"{quote}{hint}{quote}")), cst.Arg(node)]
        # `in(x)` and `return{...}` need no space, but `in cast(x)` does.
        line, column = span[0]
        is_joined = self._lines[line - 1][:column].rstrip("(")[-1:].isalpha() and not (
            self._lines[line - 1][:column].endswith("(") and not original.lpar
        )
        call = cst.Call(cst.Name(self._header.spell("<cast>")), arguments)
        return (
            call.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
            if is_joined
            else call
        )

    def _declare(
        self, node: _Statement, hints: dict[str, str]
    ) -> _Statement | cst.FlattenSentinel[_Statement]:
        annotations = {
            name: self._annotation(hint, is_evaluated=not self._functions)
            for name, hint in hints.items()
        }
        match node:
            case cst.SimpleStatementLine(
                body=[cst.Assign(targets=[cst.AssignTarget(target=cst.Name() as name)]) as assign]
            ) if list(hints) == [name.value] and not isinstance(assign.value, _NEED_PARENTHESES):
                return node.with_changes(
                    body=[cst.AnnAssign(name, annotations[name.value], assign.value)]
                )
            case _ if not hints:
                return node
            case _:
                first, *others = (
                    cst.SimpleStatementLine([cst.AnnAssign(cst.Name(name), annotation)])
                    for name, annotation in annotations.items()
                )
                first = first.with_changes(leading_lines=node.leading_lines)
                return cst.FlattenSentinel([first, *others, node.with_changes(leading_lines=[])])

    def _add_header(self, original: cst.Module, module: cst.Module) -> cst.Module:
        source = self._header.source(module.default_indent)
        if not source:
            return module
        header = cst.parse_module(source, module.config_for_parsing)
        added, *others = header.body
        added = added.with_changes(leading_lines=[*header.header, *added.leading_lines])
        position = sum(self._range(each)[0][0] <= self._header_line for each in original.body)
        above, below = module.body[:position], list(module.body[position:])
        if below and not below[0].leading_lines and "\nif " in source:
            below[0] = below[0].with_changes(leading_lines=[cst.EmptyLine()])
        return module.with_changes(body=[*above, added, *others, *below])


def _end_of_imports(tree: ast.Module, first_change: int) -> int:
    """The line of the last import, or of the docstring, above the first definition or change."""
    line = tree.body[0].lineno if ast.get_docstring(tree) is not None else 0
    for statement in tree.body:
        is_definition = isinstance(statement, ast.FunctionDef | ast.ClassDef)
        if is_definition or (statement.end_lineno or 0) >= first_change:
            break
        is_for_checkers = (
            isinstance(statement, ast.If) and last_name(statement.test) == "TYPE_CHECKING"
        )
        if is_for_checkers or isinstance(statement, ast.Import | ast.ImportFrom):
            line = statement.lineno
    return line
