"""uvicorn, run inside the server's own event loop."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Iterator

import uvicorn

from passwire_protos.faults import Code, Fault
from passwire_server.access import Access
from passwire_server.fronts.http_front import create_app
from passwire_server.fronts.http_guard import Guard
from passwire_server.service import Service


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the code that runs both fronts."""
        yield


class HttpFront:
    def __init__(self, service: Service, access: Access) -> None:
        settings = service.settings
        config = uvicorn.Config(
            Guard(create_app(service, access), settings),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=75,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            # With none, OpenSSL would ask for a passphrase on the terminal.
            ssl_keyfile_password="none",
        )
        try:
            config.load()
        except ssl.SSLError as error:
            message = (
                f"{settings.tls_cert} and {settings.tls_key} must be a PEM certificate and its key,"
                f" with no passphrase ({error.reason or error.strerror})"
            )
            raise Fault(Code.INVALID_REQUEST, message) from None
        self._server = _Server(config)
        self._serving: asyncio.Task[None] | None = None

    async def start(self, host: str, port: int) -> int:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server((host, port), family=family, backlog=2048)
        except OSError as error:
            raise OSError(f"can't listen for HTTP on {host}:{port}: {error.strerror}") from None
        self._serving = asyncio.create_task(self._server.serve([listener]))
        return int(listener.getsockname()[1])

    async def stop(self, grace_seconds: float) -> None:
        self._server.config.timeout_graceful_shutdown = int(grace_seconds)
        self._server.should_exit = True
        if self._serving:
            await self._serving
