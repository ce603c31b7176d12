"""The server that a client starts for itself: gRPC on a private socket, until its input ends.

The pipe closes however the client ends, so no process is left behind.
"""

import asyncio
import shutil
import sys
import tempfile

import uvloop

from passwire_server.access import Access
from passwire_server.fronts.grpc_front import GrpcFront
from passwire_server.service import Service
from passwire_server.settings import Settings


async def _serve(settings: Settings, folder: str) -> None:
    service = Service(settings)
    front = GrpcFront(service, Access(settings))
    address = f"unix:{folder}/socket"
    await front.start(address)
    print(address, flush=True)
    try:
        await asyncio.to_thread(sys.stdin.buffer.read, 1)
    finally:
        await front.stop(0)
        await service.close()


if __name__ == "__main__":
    private_folder = tempfile.mkdtemp(prefix="passwire-")
    try:
        uvloop.run(_serve(Settings(host="127.0.0.1"), private_folder))
    finally:
        shutil.rmtree(private_folder)
