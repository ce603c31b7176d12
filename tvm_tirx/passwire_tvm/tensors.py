"""Keeping a module's tensors beside its JSON, as their own bytes.

The engine writes a tensor as base64 inside the graph, which takes longer than most pipelines do.
"""

import ctypes
import functools
import math
import threading
from collections.abc import Sequence
from typing import Any

import tvm_ffi

from passwire_protos.faults import Code, Fault
from passwire_tvm.native import IRModule, fields_of_type, ir, tvm

_deep_copy = tvm_ffi.get_global_func("ffi.DeepCopy")
_copying = threading.local()


def take_out(module: IRModule) -> tuple[Any, list[Any]]:
    """Give a graph to save in place of the module, and the tensors that the graph lacks.

    The graph is [module, slots]. A slot has a tensor's type, its shape and its constants.
    """
    found: dict[int, tuple[Any, dict[int, Any]]] = {}

    def note(constant: Any) -> None:
        value = constant.value
        if isinstance(value, tvm_ffi.Tensor) and _is_plain(value):
            _, constants = found.setdefault(value.__chandle__(), (value, {}))
            constants[constant.__chandle__()] = constant

    for function in module.functions.values():
        if isinstance(function, tvm.relax.Function):
            tvm_ffi.structural_walk(function, (ir.GenericConst, note))
    if not found:
        return module, []
    slots = [
        [str(tensor.dtype), tvm_ffi.Shape(tensor.shape), list(constants.values())]
        for tensor, constants in found.values()
    ]
    graph = _copy_graph(tvm_ffi.Array([module, slots]))
    for _, _, constants in graph[1]:
        for constant in constants:
            _value_setter()(constant, None)
    return graph, [tensor for tensor, _ in found.values()]


def put_back(graph: Any, data: memoryview) -> Any:
    """Fill a freshly loaded graph from the tensors' bytes, which lie end to end."""
    try:
        module, slots = graph
        for dtype, shape, constants in slots:
            size = _size(tvm_ffi.dtype(dtype), shape)
            if size > len(data) or not all(isinstance(c, ir.GenericConst) for c in constants):
                raise ValueError("a tensor is cut short or belongs to no constant")
            tensor = tvm.runtime.empty(shape, dtype)
            bytes_of(tensor)[:] = data[:size]
            data = data[size:]
            for constant in constants:
                _value_setter()(constant, tensor)
    except (TypeError, ValueError) as error:
        raise Fault(Code.INVALID_MODULE, f"the module's tensors do not load: {error}") from None
    return module


def bytes_of(tensor: Any) -> memoryview:
    """The tensor's own memory. The view is good only while the tensor lives."""
    size = _size(tensor.dtype, tensor.shape)
    return memoryview((ctypes.c_char * size).from_address(tensor.data_ptr())).cast("B")


def _size(dtype: Any, shape: Sequence[int]) -> int:
    return int(math.prod(shape) * dtype.bits * dtype.lanes // 8)


def _is_plain(tensor: Any) -> bool:
    """Any other tensor stays in the graph, where the engine's own rules apply to it."""
    on_cpu = tensor.device.dlpack_device_type() == tvm_ffi.DLDeviceType.kDLCPU
    whole_bytes = tensor.dtype.bits % 8 == 0
    return bool(on_cpu and whole_bytes and tensor.is_contiguous() and 0 not in tensor.shape)


@functools.cache
def _value_setter() -> Any:
    (value,) = fields_of_type("ir.GenericConst")
    return value.setter


def _copy_graph(graph: Any) -> Any:
    _copying.active = True
    try:
        return _deep_copy(graph)
    finally:
        _copying.active = False


def _share(leaf: Any) -> Any:
    if not getattr(_copying, "active", False):
        raise RuntimeError(f"Cannot deep copy a {type(leaf).__name__}")
    return leaf


def allow_copies() -> None:
    """The engine refuses to copy a graph with these leaves. Only our copies share them."""
    for key in ("ffi.Tensor", "ffi.Function"):
        index = tvm_ffi.core._object_type_key_to_index(key)
        tvm_ffi.core._register_type_attr(index, "__ffi_shallow_copy__", tvm_ffi.convert(_share))
