"""Threads for a TVM engine's serializer, which releases the GIL and outgrows a usual stack."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_THREADS = min(os.cpu_count() or 1, 8)
_STACK_BYTES = 512 << 20


class _Thread(threading.local):
    is_deep = False


_thread = _Thread()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    pool = ThreadPoolExecutor(_THREADS, "passwire-codec", setattr, (_thread, "is_deep", True))
    all_started = threading.Barrier(_THREADS)
    usual = threading.stack_size(_STACK_BYTES)
    try:
        for _ in range(_THREADS):
            pool.submit(all_started.wait)
    finally:
        threading.stack_size(usual)
    return pool


os.register_at_fork(after_in_child=_pool.cache_clear)


def with_deep_stack(function: Callable[..., Any], *arguments: Any) -> Any:
    return _pool().submit(function, *arguments).result()


def map_in_threads(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    results: list[Any] = [None] * len(items)
    pending = enumerate(items)

    def work() -> None:
        for index, item in pending:
            results[index] = function(item)

    # One of the pool's own threads takes part, and must not wait for a free one.
    inside = _thread.is_deep
    helpers = [_pool().submit(work) for _ in range(min(_THREADS, len(items)) - inside)]
    if inside:
        work()
    for helper in helpers:
        if not (inside and helper.cancel()):
            helper.result()
    return results
