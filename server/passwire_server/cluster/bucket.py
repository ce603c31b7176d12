"""Checksummed values in an object store. Every request is bounded in time."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from blake3 import blake3
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from passwire_protos.faults import Code, Fault
from passwire_server.cluster.metrics import STORE_REQUESTS, STORE_UP
from passwire_server.store.store import TENANT_BYTES

FORMAT_VERSION = 1

_CHECKSUM_BYTES = 16
# Moving a value takes longer than hearing whether there is one.
_TRANSFER_TIMEOUTS = 10

log = logging.getLogger(__name__)


class StoreDown(Exception):
    pass


class Health:
    """Reads and writes each have one, since credentials may allow only the first."""

    def __init__(self, direction: str) -> None:
        self._direction = direction
        self.up = True
        STORE_UP.labels(direction).set_function(lambda: self.up)

    def fail(self, reason: str) -> None:
        if self.up:
            log.warning(
                "the shared store fails to %s, so jobs skip it: %s", self._direction, reason
            )
        self.up = False

    def recover(self) -> None:
        if not self.up:
            log.warning("the shared store can %s again", self._direction)
        self.up = True


class Bucket:
    """Its methods raise StoreDown, and mark the direction that failed."""

    def __init__(self, url: str, timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds
        self.reads, self.writes = Health("read"), Health("write")
        self._objects = _open(url)

    async def get(self, key: bytes) -> bytes | None:
        async with self._request("get", self.reads, 1) as deadline:
            try:
                response = await self._objects.get_async(_path(key))
            except FileNotFoundError:
                return None
            now = asyncio.get_running_loop().time()
            deadline.reschedule(now + self.timeout_seconds * _TRANSFER_TIMEOUTS)
            data = memoryview(await response.bytes_async())
        value = bytes(data[_CHECKSUM_BYTES:])
        if data[:_CHECKSUM_BYTES] == _checksum(key, value):
            return value
        STORE_REQUESTS.labels("get", "corrupt").inc()
        # Left there, it would pass for a good copy with a replica that has one.
        with suppress(StoreDown):
            async with self._request("delete", self.writes, 1):
                with suppress(FileNotFoundError):
                    await self._objects.delete_async(_path(key))
        return None

    async def put(self, key: bytes, value: bytes) -> None:
        async with self._request("put", self.writes, _TRANSFER_TIMEOUTS):
            data = _checksum(key, value) + value
            await self._objects.put_async(_path(key), data, use_multipart=False)

    async def has(self, key: bytes) -> bool:
        async with self._request("head", self.writes, 1):
            try:
                await self._objects.head_async(_path(key))
            except FileNotFoundError:
                return False
        return True

    async def clear(self, tenant: bytes) -> None:
        pages = self._objects.list(_path(tenant).rstrip("/"), chunk_size=500)
        while True:
            async with self._request("delete", self.writes, _TRANSFER_TIMEOUTS):
                if (page := await anext(pages, None)) is None:
                    return
                await self._objects.delete_async([entry["path"] for entry in page])

    @asynccontextmanager
    async def _request(
        self, operation: str, health: Health, timeouts: int
    ) -> AsyncIterator[asyncio.Timeout]:
        try:
            async with asyncio.timeout(self.timeout_seconds * timeouts) as deadline:
                yield deadline
        except (BaseError, OSError, ValueError) as error:
            late = isinstance(error, TimeoutError)
            STORE_REQUESTS.labels(operation, "timeout" if late else "error").inc()
            reason = "no answer within store_timeout_seconds" if late else _first_line(error)
            health.fail(reason)
            raise StoreDown(reason) from None
        STORE_REQUESTS.labels(operation, "ok").inc()


def _open(url: str) -> ObjectStore:
    # One quick retry covers a pooled connection that has closed. Longer waits are ours to judge.
    retries: Any = {"max_retries": 1, "backoff": {"init_backoff": timedelta(milliseconds=10)}}
    try:
        parts = urlsplit(url)
        if not parts.scheme or (parts.scheme == "file" and (parts.netloc or not parts.path)):
            raise ValueError("give a URL such as s3://bucket/folder or file:///absolute/folder")
        if parts.scheme != "file":
            return from_url(url, retry_config=retries)
        folder = Path(unquote(parts.path))
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return LocalStore(folder)
    except (BaseError, OSError, ValueError) as error:
        raise Fault(Code.INVALID_REQUEST, f"--store can't be used: {_first_line(error)}") from None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _path(key: bytes) -> str:
    return f"v{FORMAT_VERSION}/{key[:TENANT_BYTES].hex()}/{key[TENANT_BYTES:].hex()}"


def _checksum(key: bytes, value: bytes) -> bytes:
    """It covers the key, so an object under another's name is no answer."""
    return blake3(key).update(value).digest(_CHECKSUM_BYTES)
