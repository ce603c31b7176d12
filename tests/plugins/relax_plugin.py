"""Passes for the tvm engine."""

import tvm
from tvm import relax
from tvm.ir.transform import module_pass

from passwire_worker.plugin import register_pass


@register_pass()
def needy():
    required = ["relax.transform.LegalizeOps"]
    return module_pass(lambda module, _: module, 0, "test.Needy", required, traceable=True)


@register_pass(runs_client_code=True)
def fold_with_failing_builds(kind: str = "MemoryError"):
    def fail(*arguments):
        raise {"MemoryError": MemoryError, "ValueError": ValueError}[kind]("planned")

    def fold(module, _):
        tvm.tirx.build = fail
        return relax.transform.FoldConstant()(module)

    return module_pass(fold, 0, "test.FoldWithFailingBuilds")
