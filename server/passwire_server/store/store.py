"""The store as the event loop uses it: a memory tier in front of the disk, and writes behind."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from cachetools import LRUCache

from passwire_server.store.disk import Disk

T = TypeVar("T")

TENANT_BYTES = 16
KEY_BYTES = TENANT_BYTES + 1 + 32
"""A key is a tenant, a letter for the kind of value, and a digest."""

_MEMORY_BYTES = 24 << 20
_LARGEST_IN_MEMORY = 256 << 10
_ENTRY_OVERHEAD_BYTES = 300
_MOST_UNWRITTEN_BYTES = 8 << 20
_KEYS_PER_QUERY = 500
# Long enough for the response to leave first.
_WRITE_DELAY_SECONDS = 0.02
_USE_NOTE_SECONDS = 5.0


class Store:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._memory: LRUCache[bytes, bytes] = LRUCache(
            _MEMORY_BYTES, lambda value: len(value) + _ENTRY_OVERHEAD_BYTES
        )
        self._unwritten: dict[bytes, bytes] = {}
        self._unwritten_bytes = 0
        self._used: set[bytes] = set()
        self._uses_noted_at = 0.0
        self._writer = ThreadPoolExecutor(1, "store")
        self._flushing = asyncio.Lock()
        self._delayed: asyncio.Task[None] | None = None

    async def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The values that are present and intact."""
        found: dict[bytes, bytes] = {}
        absent = []
        for key in keys:
            if (value := self._memory.get(key) or self._unwritten.get(key)) is not None:
                found[key] = value
            else:
                absent.append(key)
        for start in range(0, len(absent), _KEYS_PER_QUERY):
            read = self._disk.get(absent[start : start + _KEYS_PER_QUERY])
            self._keep_in_memory(read)
            found.update(read)
        self._used.update(found)
        return found

    async def put(self, values: Mapping[bytes, bytes], made: bool = True) -> None:
        """What was not `made` here came from a client, which can send it to any server."""
        self._keep_in_memory(values)
        self._unwritten.update(values)
        self._unwritten_bytes += sum(map(len, values.values()))
        if self._unwritten_bytes > _MOST_UNWRITTEN_BYTES:
            await self.flush()
        elif self._delayed is None:
            self._delayed = asyncio.create_task(self._flush_soon())

    async def get_promised(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Wait a little for absent values that another server may still be sharing."""
        return {}

    async def share(self, keys: Sequence[bytes], recheck: bool = False) -> None:
        """Wait until other servers can read these. A server on its own has nothing to do."""

    async def newest(self, prefix: bytes, count: int) -> list[bytes]:
        return await self._after_flush(lambda: self._disk.newest(prefix, count))

    async def measure(self, prefix: bytes) -> tuple[int, int]:
        return await self._after_flush(lambda: self._disk.measure(prefix))

    async def clear(self, prefix: bytes) -> None:
        await self._after_flush(lambda: self._disk.clear(prefix))
        for key in [key for key in self._memory if key.startswith(prefix)]:
            del self._memory[key]

    async def flush(self) -> None:
        async with self._flushing:
            values, self._unwritten_bytes = dict(self._unwritten), 0
            used: set[bytes] = set()
            loop = asyncio.get_running_loop()
            if self._disk.crowded or loop.time() - self._uses_noted_at > _USE_NOTE_SECONDS:
                used, self._used, self._uses_noted_at = self._used, used, loop.time()
            await loop.run_in_executor(self._writer, self._disk.write, values, used)
            for key, value in values.items():
                if self._unwritten.get(key) is value:
                    del self._unwritten[key]

    async def close(self) -> None:
        self._uses_noted_at = -_USE_NOTE_SECONDS
        await self.flush()
        if self._delayed:
            self._delayed.cancel()
        self._writer.shutdown()

    async def _flush_soon(self) -> None:
        await asyncio.sleep(_WRITE_DELAY_SECONDS)
        self._delayed = None
        await self.flush()

    async def _after_flush(self, action: Callable[[], T]) -> T:
        await self.flush()
        return await asyncio.get_running_loop().run_in_executor(self._writer, action)

    def _keep_in_memory(self, values: Mapping[bytes, bytes]) -> None:
        for key, value in values.items():
            if len(value) <= _LARGEST_IN_MEMORY:
                self._memory[key] = value
