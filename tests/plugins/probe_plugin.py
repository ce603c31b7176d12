"""Passes that let a test see, stall or break the worker that they run in."""

import ctypes
import os
import secrets
import sys
import time

from tvm_tirx.ir.transform import module_pass

from passwire_worker.plugin import register_config, register_pass

LABEL = register_config("test.label", "none", "What test.Label writes.")


def named(name, transform, opt_level=0):
    return module_pass(lambda module, context: transform(module), opt_level=opt_level, name=name)


def doing(name, action):
    return named(name, lambda module: (action(), module)[1])


@register_pass()
def pid():
    return named("test.Pid", lambda module: module.with_attr("pid", os.getpid()))


@register_pass()
def nonce(key: str = "nonce", seconds: float = 0.0):
    """Marks the module with a value that is new each time the pass really runs."""

    def mark(module):
        time.sleep(seconds)
        return module.with_attr(key, secrets.token_hex(8))

    return named("test.Nonce", mark)


@register_pass()
def label():
    return named("test.Label", lambda module: module.with_attr("label", LABEL.value))


@register_pass()
def sleep(seconds: float = 600.0):
    return doing("test.Sleep", lambda: time.sleep(seconds))


@register_pass()
def segfault():
    return doing("test.Segfault", lambda: (print("last words"), ctypes.string_at(0)))


@register_pass()
def say(text: str = "hello", stderr: bool = False):
    return doing("test.Say", lambda: print(text, file=sys.stderr if stderr else sys.stdout))


@register_pass()
def fail(message: str = "planned"):
    def raise_error(module):
        raise ValueError(message)

    return named("test.Fail", raise_error)


@register_pass()
def costly():
    return named("test.Costly", lambda module: module.with_attr("costly", 1), opt_level=3)


@register_pass(required=["test.Costly", "tirx.RemoveNoOp"])
def needy():
    return named("test.Needy", lambda module: module)


@register_pass(required=["test.Needy"], traceable=True)
def traced():
    return named("test.Traced", lambda module: module.with_attr("traced", 1))


@register_pass(required=["test.Egg"])
def hen():
    return named("test.Hen", lambda module: module)


@register_pass(required=["test.Hen"])
def egg():
    return named("test.Egg", lambda module: module)
