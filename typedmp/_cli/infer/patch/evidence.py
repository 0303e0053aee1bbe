"""What the run showed of each place in the source, and which batches are of one family."""

import ast
import collections
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from typedmp._cli.infer.patch.project import Function, Project, Variable, parameters
from typedmp._cli.infer.sketch import Kind
from typedmp._cli.infer.watch import events
from typedmp._cli.infer.watch.events import Line, Value

_SEQUENCES = {Kind.LIST, Kind.TUPLE}


@dataclass(eq=False)
class Family:
    """Values that need one type, because one loader gave them or one variable held them."""

    seen: list[events.Sketched]
    sources: set[str] = field(default_factory=set[str])
    batch_sizes: set[int | None] = field(default_factory=set[int | None])

    @property
    def kinds(self) -> set[Kind]:
        return {Kind.LIST if e.sketch.kind in _SEQUENCES else e.sketch.kind for e in self.seen}


class Evidence:
    """The events of a run, by the nodes that they are about."""

    def __init__(self, project: Project, log: Sequence[events.Event]) -> None:
        self._project = project
        self.built = [event for event in log if isinstance(event, events.Built)]
        self.values: dict[ast.AST, set[Value]] = collections.defaultdict(set)
        """That each parameter or assigned name got, and that each `return` gave."""
        self.passed: dict[ast.Call, set[events.Passed]] = collections.defaultdict(set)
        self.bases: dict[Function, set[Function]] = collections.defaultdict(set)
        self._earlier: dict[Variable, set[Value]] = collections.defaultdict(set)
        self._ran = {event.line for event in log if isinstance(event, events.Ran)}
        self._pulled: dict[Line, set[str]] = collections.defaultdict(set)
        self._by_outline: dict[str, Family] = {}
        self.by_source: dict[str, Family] = {}
        self._calls: dict[tuple[str | None, int | None, int | None], ast.Call] = {}
        self._lines: dict[tuple[Line, str], list[ast.AST]] = collections.defaultdict(list)
        for node in project.nodes():
            self._index(node)
        for event in log:
            if isinstance(event, events.Sketched):
                self._by_outline.setdefault(event.outline, Family([])).seen.append(event)
        for event in log:
            self._add(event)
        for node, values in self.values.items():
            # A wrapper that reads ahead gives its last batch without asking the loader for it.
            if isinstance(node, ast.Name):
                values -= {Value(each.origin) for each in values if each.outline}
        for variable in project.variables.values():
            found = [self.family(value) for value in self.held(variable)]
            families = [each for each in found if each is not None]
            kinds = {kind for each in families for kind in each.kinds}
            if len(kinds) == 1 and Kind.PLAIN not in kinds and any(f.sources for f in families):
                self._merge(families)

    def families(self) -> list[Family]:
        """Those that loaders gave, in the order of their first batches."""
        return list(dict.fromkeys(self.by_source.values()))

    def family(self, value: Value) -> Family | None:
        return None if value.outline is None else self._by_outline.get(value.outline)

    def batches(self, values: Iterable[Value]) -> Family | None:
        """The family of these values, if all are in one."""
        return _only(map(self.family, values))

    def loaders(self, values: Iterable[Value]) -> Family | None:
        """The family that these values give, if all are loaders of one."""
        return _only(self.by_source.get(value.source or "") for value in values)

    def held(self, variable: Variable) -> set[Value]:
        given = (value for node in variable.bindings for value in self.values.get(node, ()))
        return {*given, *self._earlier.get(variable, ())}

    def has_run(self, node: ast.expr | ast.stmt) -> bool:
        return self._line(node) in self._ran

    def feeding(self, first: ast.expr | ast.stmt, last: ast.expr) -> set[Family]:
        """The families that the lines from one node to another were waiting for."""
        file = self._line(first).file
        lines = (Line(file, n) for n in range(first.lineno, (last.end_lineno or 0) + 1))
        return {self.by_source[source] for line in lines for source in self._pulled.get(line, ())}

    def call_of(self, built: events.Built) -> ast.Call | None:
        return self._calls.get((built.file, *built.end))

    def _line(self, node: ast.expr | ast.stmt) -> Line:
        return Line(str(self._project.file_of[node].path), node.lineno)

    def _index(self, node: ast.AST) -> None:
        if isinstance(node, ast.Call):
            self._calls[self._line(node).file, node.end_lineno, node.end_col_offset] = node
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            self._lines[self._line(node), node.id].append(node)
        elif isinstance(node, ast.Return):
            self._lines[self._line(node), "return"].append(node)

    def _add(self, event: events.Event) -> None:
        project = self._project
        match event:
            case events.Gave() if event.outline in self._by_outline:
                family = self._by_outline[event.outline]
                family.sources.add(event.source)
                family.batch_sizes.add(event.batch_size)
                self._merge([self.by_source.setdefault(event.source, family), family])
            case events.Pulled() if event.source in self.by_source:
                self._pulled[event.line].add(event.source)
            case events.Stored(line=0) if event.code.file in project.files:
                scope = project.function_at(event.code) or project.files[event.code.file].tree
                if variable := project.variables.get((scope, event.name)):
                    self._earlier[variable].add(event.value)
                    # A function that builds a loader was called before the watching began.
                    if isinstance(first := variable.bindings[0], ast.arg):
                        self.values[first].add(event.value)
            case events.Stored():
                for node in self._lines.get((Line(event.code.file, event.line), event.name), ()):
                    self.values[node].add(event.value)
            case events.Returned():
                for node in self._lines.get((event.line, "return"), ()):
                    self.values[node].add(event.value)
            case events.Called() if function := project.function_at(event.code):
                for parameter in parameters(function):
                    if parameter.arg == event.name:
                        self.values[parameter].add(event.value)
            case events.Passed() if call := self._calls.get((event.file, *event.end)):
                self.passed[call].add(event)
            case events.Overrides() if function := project.function_at(event.code):
                if base := project.function_at(event.base):
                    self.bases[function].add(base)
                    self.bases[base].add(function)
            case _:
                pass

    def _merge(self, families: Iterable[Family]) -> None:
        first, *others = dict.fromkeys(families)
        for other in others:
            first.seen += other.seen
            first.sources |= other.sources
            first.batch_sizes |= other.batch_sizes
            self._by_outline.update({each.outline: first for each in other.seen})
            self.by_source.update(dict.fromkeys(other.sources, first))


def _only(families: Iterable[Family | None]) -> Family | None:
    distinct = set(families)
    return distinct.pop() if len(distinct) == 1 else None
