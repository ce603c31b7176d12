"""All of Passwire's patching of the engine. Outside a Passwire block it only takes notes.

A pass does not show its arguments, so its factory records them. Calls are diverted through
context variables that are set only inside a block.
"""

import functools
import gc
import inspect
import types
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

import tvm_ffi

from passwire_protos.pipeline import Node
from passwire_tvm import ambient
from passwire_tvm.flavors import current_flavor
from passwire_tvm.native import HAS_RELAX, IRModule, Pass, instrument, ir, transform, tvm
from passwire_tvm.stock import pass_in, stock_factories
from passwire_tvm.values import NotData, to_data

Caller = Callable[[Pass, IRModule], IRModule]


class Scope(Protocol):
    """A client's open block."""

    def override_natively(self, context: Any, instruments: Any) -> bool: ...
    def render_timing(self) -> str | None: ...
    def note_exception(self, error: BaseException) -> None: ...


@dataclass(eq=False)
class _Record:
    describe: Callable[[], Node | None]
    members: list[Pass]
    """A Sequential's, so that their records live as long as it does."""


call_natively: Caller = transform.Pass.__call__
_caller: ContextVar[Caller | None] = ContextVar("passwire_caller", default=None)
_scope: ContextVar[Scope | None] = ContextVar("passwire_scope", default=None)
_build_watcher: ContextVar[Callable[[Exception], None] | None]
_build_watcher = ContextVar("passwire_build_watcher", default=None)
_copying: ContextVar[bool] = ContextVar("passwire_copying", default=False)
# By address, because the engine hands out a new wrapper for each look at a pass.
_records: "weakref.WeakValueDictionary[int, _Record]" = weakref.WeakValueDictionary()


@contextmanager
def intercepting(caller: Caller | None, scope: Scope | None = None) -> Iterator[None]:
    previous = _caller.get(), _scope.get()
    _caller.set(caller)
    _scope.set(scope)
    try:
        yield
    finally:
        _caller.set(previous[0])
        _scope.set(previous[1])


def record(made: Pass, node: Node | None, members: list[Pass] | None = None) -> None:
    _record(made, lambda: node, members)


def _record(
    made: Pass, describe: Callable[[], Node | None], members: list[Pass] | None = None
) -> None:
    earlier = made.__dict__.get("_passwire")
    entry = _Record(describe, members or (earlier.members if earlier else []))
    made.__dict__["_passwire"] = _records[made.__chandle__()] = entry


def recorded(candidate: Pass) -> Node | None:
    entry = _records.get(candidate.__chandle__())
    return entry.describe() if entry else None


def prerequisite(name: str) -> Pass:
    """Make a required pass as a Sequential does, from the engine's global function of that name."""
    full_name = name if "transform." in name else f"transform.{name}"
    if (make := tvm_ffi.get_global_func(full_name, allow_missing=True)) is None:
        raise tvm.error.InternalError(f"Cannot use {name} to create the pass")
    made = make()
    if name in _forwarded_factories():
        record(made, Node(name))
    return made


@functools.cache
def _forwarded_factories() -> dict[str, Any]:
    flavor = current_flavor()
    local = {*flavor.restricted, *flavor.unavailable}
    return {name: each for name, each in stock_factories(flavor).items() if name not in local}


@functools.cache
def hook_calls() -> None:
    def call(self: Pass, mod: IRModule) -> IRModule:
        return (_caller.get() or call_natively)(self, mod)

    transform.Pass.__call__ = functools.wraps(call_natively)(call)


@contextmanager
def watching_builds(report: Callable[[Exception], None]) -> Iterator[None]:
    token = _build_watcher.set(report)
    try:
        yield
    finally:
        _build_watcher.reset(token)


@functools.cache
def hook_builds() -> None:
    """FoldConstant takes any failed build for a function that it can't fold, and goes on.

    That is the engine's own result, unless the build failed for want of a worker's resources.
    """
    if not HAS_RELAX:
        return

    def build(*args: Any) -> Any:
        try:
            return tvm.tirx.build(*args)
        except Exception as error:
            starved = isinstance(error, MemoryError | OSError) or "std::bad_alloc" in str(error)
            if starved and (report := _build_watcher.get()):
                report(error)
            raise

    tvm_ffi.register_global_func("tirx.build", build, override=True)


def copy_sharing_leaves(graph: Any) -> Any:
    """The engine refuses to copy a graph that has tensors or functions. This copy shares them."""
    _hook_leaf_copies()
    token = _copying.set(True)
    try:
        return tvm_ffi.get_global_func("ffi.DeepCopy")(graph)
    finally:
        _copying.reset(token)


def _share_leaf(leaf: Any) -> Any:
    if not _copying.get():
        raise RuntimeError(f"Cannot deep copy a {type(leaf).__name__}")
    return leaf


@functools.cache
def _hook_leaf_copies() -> None:
    for key in ("ffi.Tensor", "ffi.Function"):
        index = tvm_ffi.core._object_type_key_to_index(key)
        # A second registration is refused, and two threads may come here at once.
        with suppress(RuntimeError):
            share = tvm_ffi.convert(_share_leaf)
            tvm_ffi.core._register_type_attr(index, "__ffi_shallow_copy__", share)


@functools.cache
def hook_client() -> None:
    hook_calls()
    for name, factory in _forwarded_factories().items():
        if inspect.isclass(factory):
            _record_instances(name, factory, current_flavor().describe_argument)
        else:
            _record_products(name, factory)

    if HAS_RELAX:

        @_around(ir._ffi_api, "RegisterOpAttr")
        def register(native: Any, operator: str, attribute: str, value: Any, level: int) -> None:
            native(operator, attribute, value, level)
            ambient.note_override(operator, attribute, value)

    @_around(transform.Sequential, "__init__")
    def keep_members(native: Any, self: Pass, passes: Any = None, *args: Any, **kw: Any) -> None:
        native(self, passes, *args, **kw)
        record(self, None, list(passes or ()))

    @_around(transform.PassContext, "override_instruments")
    def override(native: Any, self: Any, instruments: Any) -> None:
        scope = _scope.get()
        if not (scope and scope.override_natively(self, instruments)):
            native(self, instruments)

    @_around(instrument._ffi_instrument_api, "RenderTimePassProfiles")
    def render(native: Any) -> Any:
        scope = _scope.get()
        timing = scope.render_timing() if scope else None
        return native() if timing is None else timing

    # The engine calls this as it flattens an exception to text, on the way into C++. It is the
    # one hook that serves passes made before this import, and it is given only the traceback.
    @_around(tvm_ffi.core, "_TRACEBACK_TO_BACKTRACE_STR")
    def note(native: Any, traceback: Any) -> Any:
        if scope := _scope.get():
            for holder in gc.get_referrers(traceback):
                if isinstance(holder, BaseException):
                    scope.note_exception(holder)
        return native(traceback)


def _around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    native = getattr(owner, name)

    def install(wrapper: Callable[..., Any]) -> None:
        @functools.wraps(native)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return wrapper(native, *args, **kwargs)

        setattr(owner, name, patched)

    return install


def _record_instances(name: str, cls: Any, describe_argument: Any) -> None:
    """A pass that is made from a class keeps its arguments as attributes, which stay editable."""
    parameters = inspect.signature(cls).parameters.keys() - {"args", "kwargs"}

    def describe(state: dict[str, Any], made_with: frozenset[str]) -> Node | None:
        with suppress(NotData, KeyError):
            arguments = {key: state[key] for key in sorted(parameters)}
            if state.keys() == made_with:
                return Node(name, to_data(arguments, describe_argument))
        return None

    @_around(cls, "__init__")
    def initialize(native: Any, self: Pass, *args: Any, **kwargs: Any) -> None:
        native(self, *args, **kwargs)
        if type(self) is cls:
            state = vars(self._inst)
            _record(self, functools.partial(describe, state, frozenset(state)))


def _trampoline(*args: Any, _passwire_recorder: Any, **kwargs: Any) -> Any:
    return _passwire_recorder(*args, **kwargs)


def _record_products(name: str, factory: Any) -> None:
    """Swap the function's code, so that names imported earlier record too."""
    if factory.__closure__ or hasattr(factory, "__wrapped__"):
        return
    original = types.FunctionType(factory.__code__, factory.__globals__, None, factory.__defaults__)
    original.__kwdefaults__ = factory.__kwdefaults__
    original.__annotations__ = factory.__annotations__
    signature = inspect.signature(original)

    def recorder(*args: Any, **kwargs: Any) -> Any:
        product = original(*args, **kwargs)
        if (made := pass_in(product)) is not None:
            given = signature.bind(*args, **kwargs).arguments if args else kwargs
            # With no record, the pass runs in this process.
            with suppress(NotData):
                record(made, Node(name, to_data(given)))
        return product

    factory.__code__, factory.__defaults__ = _trampoline.__code__, None
    factory.__kwdefaults__ = {"_passwire_recorder": recorder}
    factory.__wrapped__ = original
