"""Checking pipeline text, and making a pass manager for each of its steps."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Container, Iterator
from typing import Any

from passwire_mlir.binding import Binding, Context, Operation
from passwire_mlir.catalog import stock_passes
from passwire_mlir.pipeline import ANY, MODULE, Node, nest, parse, split_options
from passwire_mlir.plugins import PluginPass
from passwire_mlir.screening import Screen
from passwire_protos.faults import Code, Fault, unknown
from passwire_worker.plugin import registry

Steps = dict[Node, Callable[[Operation], None]]

_COMMON_ANCHORS = (MODULE, ANY, "func.func", "gpu.module", "gpu.func", "llvm.func", "util.func")
# The engine parses these late, and goes on without them if they are wrong.
_PIPELINE_OPTIONS = ("default-pipeline", "op-pipelines", "pipeline")
_MOST_PROBLEMS = 10


@dataclasses.dataclass(frozen=True)
class Plan:
    root: Node
    written_root: bool
    """False if the text was a bare list, which stands for the members of builtin.module."""
    names: frozenset[str]
    """Every pass that it names, in options too."""


class Planner:
    def __init__(self, binding: Binding, allowed: Collection[str]) -> None:
        self._binding = binding
        self._plugins = {plugin.spec.name: plugin for plugin in map(PluginPass, registry.passes)}
        self.specs = stock_passes(binding)
        self.specs |= {name: plugin.spec for name, plugin in self._plugins.items()}
        self.specs |= {spec.name: spec for spec in registry.pipelines}
        self.screen = Screen(self.specs, allowed)
        self._probe = binding.new_context()
        self.plan = functools.lru_cache(maxsize=128)(self._plan)
        self._is_generic = functools.cache(self._runs_on_any_operation)

    def steps(self, plan: Plan, context: Context, disabled: Container[str]) -> Steps:
        """What to run for each node that runs as one."""
        return dict(self._steps(plan.root, (), context, disabled))

    def load_dependencies(self, plan: Plan, context: Context, disabled: Container[str]) -> None:
        """Load what every pass needs before the first one runs, as a single pass manager would."""
        rest = plan.root.without(
            lambda node: (
                node.name in disabled
                or node.name in self._plugins
                or node.name == "canonicalize"  # It needs nothing, and is slow to set up.
            )
        )
        if rest and sum(1 for _ in plan.root.leaves()) > 1:
            with contextlib.suppress(self._binding.ir.MLIRError):  # The step will report it.
                self._binding.load_dependencies(str(rest), context)

    def _plan(self, text: str) -> Plan:
        nodes = tuple(map(self._expand, parse(text)))
        written = len(nodes) == 1 and nodes[0].is_anchor and nodes[0].name in (MODULE, ANY)
        root = nodes[0] if written else Node(MODULE, members=nodes, is_anchor=True)
        for leaf, _ in root.leaves():
            self.screen.check_text(str(leaf))
        names: set[str] = set()
        problems: dict[str, None] = {}
        for problem in self._problems(root, names):
            problems[problem] = None
            if len(problems) == _MOST_PROBLEMS:
                break
        if problems:
            raise Fault(Code.INVALID_PIPELINE, "; ".join(problems))
        return Plan(root, written, frozenset(names))

    def _expand(self, node: Node) -> Node:
        if node.members is not None:
            return dataclasses.replace(node, members=tuple(map(self._expand, node.members)))
        if (spec := self.specs.get(node.name)) and spec.pipeline and not node.options:
            return self._expand(Node(node.name, members=parse(spec.pipeline)))
        return node

    def _problems(self, root: Node, names: set[str]) -> Iterator[str]:
        for node in root.walk():
            if node.is_anchor:
                # MLIR would find no such operation, and so run nothing.
                if node.name != ANY and not self._probe.is_registered_operation(node.name):
                    yield unknown("anchor operation", node.name, _COMMON_ANCHORS)
            elif node.members is None:
                names.add(node.name)
                yield from self._pass_problems(node, names)

    def _pass_problems(self, node: Node, names: set[str]) -> Iterator[str]:
        if (spec := self.specs.get(node.name)) is None:
            yield unknown("pass", node.name, self.specs)
            return
        if node.name in self._plugins:
            return
        known = [option.name for option in spec.arguments]
        for name, value in split_options(node.options).items():
            if name not in known and not self._accepts(node.name, name, value):
                yield unknown(f"{node.name} option", name, known)
            elif name in _PIPELINE_OPTIONS and value:
                yield from self._problems(Node(ANY, members=parse(value), is_anchor=True), names)

    def _accepts(self, name: str, option: str, value: str | None) -> bool:
        """The engine has the last word, since its help text hides some options."""
        try:
            self._manager((ANY,), Node(name, f"{option}={value or ''}"), self._probe)
        except Fault:
            return False
        return True

    def _steps(
        self, node: Node, anchors: tuple[str, ...], context: Context, disabled: Container[str]
    ) -> Iterator[tuple[Node, Callable[[Operation], None]]]:
        if plugin := self._plugins.get(node.name):
            yield node, plugin.make(node, anchors)
        elif node.members is None:
            yield node, self._manager(anchors, node, context).run
        elif anchors and (whole := self._indivisible(node, disabled)):
            yield node, self._manager(anchors, whole, context).run
        else:
            for member in node.members:
                yield from self._steps(member, node.inside(anchors), context, disabled)

    def _indivisible(self, node: Node, disabled: Container[str]) -> Node | None:
        """`any` picks the operations that suit all of its passes, so one may limit the others."""
        kept = node.without(lambda each: each.name in disabled) if node.name == ANY else None
        if kept is None or len(leaves := list(kept.leaves())) == 1:
            return None
        own = (leaf.name for leaf, anchors in leaves if len(anchors) == 1)
        return None if all(map(self._is_generic, own)) else kept

    def _runs_on_any_operation(self, name: str) -> bool:
        if name in self._plugins:
            return True
        both = f"{MODULE}({name}),func.func({name})"
        try:
            self._binding.load_dependencies(both, self._binding.new_context())
        except (ValueError, self._binding.ir.MLIRError):
            return False
        return True

    def _manager(self, anchors: tuple[str, ...], node: Node, context: Context) -> Any:
        try:
            return self._binding.PassManager.parse(nest(anchors, node), context)
        except ValueError as error:
            message = re.sub(r"\s*\n\s*", " ", str(error).strip())
            raise Fault(Code.INVALID_PIPELINE, message) from None
