"""A pipeline that hides its passes' arguments, as the stock ones do."""

from tvm_tirx import tirx
from tvm_tirx.ir.transform import Sequential, module_pass

from passwire_worker.plugin import register_pass


@register_pass()
def doomed():
    def fail(module, context):
        raise ValueError("hidden")

    failing = module_pass(fail, opt_level=0, name="test.Fail")
    halves = [[tirx.transform.UnrollLoop()], [tirx.transform.RemoveNoOp(), failing]]
    return Sequential([Sequential(half) for half in halves], name="test.doomed")
