"""What differs between the two TVM distributions."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from passwire_tvm.native import ENGINE, IRModule, Pass


@dataclass(frozen=True)
class Flavor:
    distributions: Sequence[str]
    namespaces: Mapping[str, ModuleType]
    """Modules whose public functions make passes, by the prefix of those functions' names."""
    factories: Mapping[str, Callable[..., Any]]
    """Other stock functions that make a pass, or a tuple that starts with one."""
    pipelines: Mapping[str, Callable[..., Pass]]
    """Stock pipelines under Passwire's names. They are made inside the request's target."""
    is_per_function: Callable[[str, Pass], bool]
    """Given a catalog name and a sample of the pass."""
    compile: Callable[[IRModule, Any], Any]
    """The engine's own build, to an Executable."""
    sample: Callable[[str], Any]
    """The smallest public function of a given name."""
    reordering_passes: frozenset[str] = frozenset({"tirx.SplitHostDevice", "tirx.MakePackedAPI"})
    """Those that move the functions that they change or make to the back of the module."""
    runs_client_code: frozenset[str] = frozenset()
    """Catalog names, and "compile"."""
    restricted: Mapping[str, str] = field(default_factory=dict)
    """Reasons, by catalog name or by "name.argument"."""


def current_flavor() -> Flavor:
    flavor: Flavor = importlib.import_module(f"{__name__}.{ENGINE}").FLAVOR
    return flavor
