"""What a result keeps of its input in-process: GlobalVars, and the variables of signatures.

Users hold on to these, as in `after[var]` or `BindParams("main", {param: value})`.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import tvm_ffi

from passwire_tvm.grafts import Graph
from passwire_tvm.groups import Member
from passwire_tvm.native import IRModule, ir


class _Signature(NamedTuple):
    """A saved function, with the indexes of its nodes."""

    name: str
    global_var: int
    params: dict[str, list[int]]


@dataclass
class Heir:
    """One part of a result."""

    linked: bool
    signatures: list[_Signature] = field(default_factory=list)
    offers: list[tuple[int, Any]] = field(default_factory=list)
    """The nodes whose names the input had too, each with the input's object."""


class Heritage:
    def __init__(self, module: IRModule | None, split: bool) -> None:
        """`split` says that the result comes in several parts."""
        members = () if module is None else module.functions.items()
        self.members: dict[str, Member] = {var.name_hint: (var, each) for var, each in members}
        self._split = split

    def parse(self, heir: Heir, text: bytes) -> Any:
        """Load a part's JSON with the input's variables in it, and note them in `heir`."""
        graph = Graph(text)
        heir.signatures = list(_signatures_in(graph))
        heir.offers = list(self._offers(heir))
        for index, existing in heir.offers:
            graph.graft(index, existing)
        return graph.load()

    def fits(self, heir: Heir) -> bool:
        """Whether a part that was loaded earlier, perhaps for another input, would load alike."""
        now, earlier = list(self._offers(heir)), heir.offers
        return len(now) == len(earlier) and all(
            index == old_index and existing.same_as(old)
            for (index, existing), (old_index, old) in zip(now, earlier, strict=True)
        )

    def _offers(self, heir: Heir) -> Iterator[tuple[int, Any]]:
        for name, global_var, params in heir.signatures:
            if name not in self.members:
                continue
            var, function = self.members[name]
            unpaired = {key: iter(indexes) for key, indexes in params.items()}
            for param in getattr(function, "params", ()):
                index = next(unpaired[key], None) if (key := param.name) in unpaired else None
                if index is not None and not (self._split and name in self._sharing):
                    yield index, param
            # Otherwise nothing refers to it, so the module can take it without a new load.
            if heir.linked:
                yield global_var, var

    @functools.cached_property
    def _sharing(self) -> set[str]:
        """The functions with a variable of an earlier one, which ConvertSSA may have renewed."""
        seen: set[int] = set()
        sharing = set()
        for name, (_, function) in self.members.items():
            own = _variables_in(getattr(function, "params", ()))
            if not seen.isdisjoint(own):
                sharing.add(name)
            seen |= own
        return sharing


def _signatures_in(graph: Graph) -> Iterator[_Signature]:
    kind, root = graph.node(-1)
    # A module with tensors is the first of three items.
    module = graph.data(root[0]) if kind == "ffi.Array" else root
    functions = graph.data(module["functions"])
    for var, function in zip(functions[::2], functions[1::2], strict=True):
        fields = graph.data(function)
        params: dict[str, list[int]] = {}
        for index in graph.data(fields["params"]) if "params" in fields else ():
            params.setdefault(graph.data(graph.data(index)["name"]), []).append(index)
        yield _Signature(graph.data(graph.data(var)["name_hint"]), var, params)


def _variables_in(params: Any) -> set[int]:
    found: set[int] = set()
    typed = [[param, param.ty] for param in params]
    tvm_ffi.structural_walk(typed, (ir.Var, lambda var: found.add(var.__chandle__())))
    return found
