"""Getting an IRModule from what users write: a function, or a TVMScript file."""

import importlib
import runpy
from pathlib import Path
from typing import Any

from passwire_tvm import serialization
from passwire_tvm.native import HAS_RELAX, IRModule, ir, tvm
from passwire_tvm.stand_in import unwrapped

# Printed TVMScript has its imports as comments.
_SCRIPT_NAMES = {"I": "ir", "T": "tirx"} | ({"R": "relax"} if HAS_RELAX else {})


def as_module(value: Any) -> IRModule | None:
    value = unwrapped(value)
    if isinstance(value, ir.BaseFunc):
        return ir.IRModule.from_expr(value)
    return value if isinstance(value, ir.IRModule) else None


def serialize_script(path: Path) -> bytes:
    """Run the file, and take its one module, or else all of its functions."""
    script = importlib.import_module(f"{tvm.__name__}.script")
    given = {alias: getattr(script, name) for alias, name in _SCRIPT_NAMES.items()}
    names = runpy.run_path(str(path), given)
    modules = {value: name for name, value in names.items() if isinstance(value, ir.IRModule)}
    if len(modules) > 1:
        raise ValueError(f"it defines several modules: {', '.join(modules.values())}")
    functions = {name: value for name, value in names.items() if isinstance(value, ir.BaseFunc)}
    if not modules and not functions:
        raise ValueError("it defines no IRModule and no function")
    return serialization.save(next(iter(modules)) if modules else ir.IRModule(functions))
