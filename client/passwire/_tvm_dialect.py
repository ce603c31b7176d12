"""Modules as TVM IRModules. Imported only when the caller already has one."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from passwire._dialects import Snapshot, refuse_edit
from passwire._errors import InvalidInput, Unsupported, error_from
from passwire._sources import LocalSource, RemoteSource
from passwire_protos import pb
from passwire_protos.blobs import Contents
from passwire_protos.faults import Code, Fault
from passwire_tvm import ambient
from passwire_tvm.codec import Codec
from passwire_tvm.native import IRModule
from passwire_tvm.passinfo import PassInfo
from passwire_tvm.stand_in import ModuleStandIn

_MEMORY_BYTES = int(os.environ.get("PASSWIRE_CLIENT_MEMORY_BYTES") or 1 << 30)
_THREADS = min(os.cpu_count() or 1, 8)
_STACK_BYTES = 512 << 20


@functools.cache
def _threads() -> ThreadPoolExecutor:
    """The serializer releases the GIL, and recurses deeper than the main thread's stack allows."""
    pool = ThreadPoolExecutor(_THREADS, "passwire-codec")
    all_started = threading.Barrier(_THREADS)
    usual = threading.stack_size(_STACK_BYTES)
    try:
        for _ in range(_THREADS):
            pool.submit(all_started.wait)
    finally:
        threading.stack_size(usual)
    return pool


os.register_at_fork(after_in_child=_threads.cache_clear)


def _map_in_threads(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    results: list[Any] = [None] * len(items)
    pending = enumerate(items)

    def work() -> None:
        for index, item in pending:
            results[index] = function(item)

    for future in [_threads().submit(work) for _ in range(min(_THREADS, len(items)))]:
        future.result()
    return results


def with_deep_stack(function: Callable[..., Any], *arguments: Any) -> Any:
    return _threads().submit(function, *arguments).result()


_remembering = Codec(_MEMORY_BYTES, _map_in_threads)
_forgetting = Codec(0, _map_in_threads)


class TvmDialect:
    def __init__(self, module: IRModule, remember: bool) -> None:
        self._module = module.clone()
        self._codec = _remembering if remember else _forgetting
        self._sent: Contents = {}

    def save(self, locations: pb.Locations | None) -> LocalSource:
        if reason := ambient.obstacle(self._module):
            raise Unsupported(reason)
        try:
            manifest, contents = self._codec.split(self._module, locations)
        except Exception as error:
            raise InvalidInput(
                f"the module can't be saved: {error}", Code.INVALID_MODULE
            ) from error
        self._sent = contents
        return LocalSource(manifest, contents)

    def load(self, source: RemoteSource) -> IRModule:
        def read(digests: list[bytes]) -> Contents:
            """Functions and weights that the passes left alone need no download."""
            here = {each: self._sent[each] for each in digests if each in self._sent}
            return here | source.contents([each for each in digests if each not in here])

        try:
            return self._codec.join(source.manifest, read, like=self._module)
        except Fault as fault:
            raise error_from(fault.failure) from None

    def stand_in(self, snapshot: Snapshot) -> Any:
        return ModuleStandIn(lambda: self.load(snapshot(None)), refuse_edit)

    def info(self, info: pb.PassInfo) -> Any:
        return _native_info(info.SerializeToString())


@functools.lru_cache(maxsize=4096)
def _native_info(serialized: bytes) -> Any:
    info = pb.PassInfo.FromString(serialized)
    return PassInfo(info.opt_level, info.name, list(info.required), info.traceable)
