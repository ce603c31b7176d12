"""Passes for tests of the mlir engine. No stock pass emits remarks on a small module."""

import ctypes

from iree.compiler import ir

from passwire_worker.plugin import register_config, register_pass, register_pipeline

MARK = register_config("test.mark", "seen")
register_pipeline("tidy", "canonicalize,cse")


@register_pass()
def emit_remarks(category: str = "loops"):
    """Emit one remark of each kind, and the first of them again."""

    def run(operation):
        for kind in ("PASSED", "MISSED", "ANALYSIS", "FAILURE", "PASSED"):
            operation.location.emit_remark(
                ir.RemarkKind[kind],
                "Tile",
                category=category,
                sub_category="inner",
                function_name="f",
                message="it's: 'größer'",
                args=[("size", "4"), ("no", "two\nlines")],
            )

    return run


@register_pass()
def mark(times: int = 1):
    def run(operation):
        operation.attributes["test.mark"] = ir.StringAttr.get(MARK.value * times, operation.context)

    return run


@register_pass()
def segfault():
    return lambda operation: ctypes.string_at(0)
