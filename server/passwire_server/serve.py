"""A server's life: start the engine and both fronts, wait for a signal, and stop."""

import asyncio
import logging
import signal
from contextlib import AsyncExitStack

import uvloop

from passwire_server.access import Access
from passwire_server.fronts.grpc_front import GrpcFront
from passwire_server.fronts.http_server import HttpFront
from passwire_server.service import Service
from passwire_server.settings import Settings
from passwire_server.workers.environments import DEFAULT_ENGINE, engine_named

_GRACE_SECONDS = 30


def serve(settings: Settings) -> None:
    logging.basicConfig(level=logging.WARNING)
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    uvloop.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    stopping = asyncio.Event()
    for signum in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signum, stopping.set)
    access = Access(settings)
    service = Service(settings)
    grpc_front, http_front = GrpcFront(service, access), HttpFront(service, access)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host

    async def stop_fronts() -> None:
        await asyncio.gather(grpc_front.stop(_GRACE_SECONDS), http_front.stop(_GRACE_SECONDS))

    async with AsyncExitStack() as stack:
        stack.push_async_callback(service.close)
        stack.push_async_callback(stop_fronts)
        # A broken plugin should stop the server now, not fail its first user.
        if engine_named(DEFAULT_ENGINE).interpreter(settings.data_dir):
            await service.planner(DEFAULT_ENGINE)
        http_port = await http_front.start(settings.host, settings.http_port)
        grpc_port = await grpc_front.start(f"{host}:{settings.grpc_port}")
        print(f"Serving grpc://{host}:{grpc_port} and http://{host}:{http_port}", flush=True)
        await stopping.wait()
