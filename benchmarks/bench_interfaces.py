"""The same cold lowering through each interface, and over a slow link."""

import asyncio
import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
from tvm_tirx import ir

import kernels
import passwire.aio
import passwire.tirx
from alternatives import lower
from bench_rebuild import Project
from bench_uncached import Observer
from harness import Row, side_by_side
from link import Link
from live_server import LiveServer

_ROUND_TRIP_MS = 30


class Agreeable:
    def should_run(self, module, info):
        return True


def through(client, **options):
    return lambda module: client.run(module, "tirx.pipeline", target="llvm", **options).module


def interfaces(server, grpc, http, runner, folder):
    aio = passwire.aio.connect(server.urls["grpc"], server.token)
    plain = httpx.Client(headers={"Authorization": f"Bearer {server.token}"}, trust_env=False)
    env = os.environ | {"PASSWIRE_URL": server.urls["grpc"], "PASSWIRE_TOKEN": server.token}

    def drop_in(module):
        with passwire.tirx.PassContext(client=grpc):
            return lower(module)

    async def awaited(module):
        """Gives the result, as asyncio.Runner would print an IRModule to describe its task."""
        await aio.fetch(result := await aio.run(module, "tirx.pipeline", target="llvm"))
        return result

    def plain_json(module):
        call = {"module": ir.save_json(module), "pipeline": "tirx.pipeline"}
        reply = plain.post(f"{server.urls['http']}/v1/run", json=call, timeout=100)
        return json.loads(reply.raise_for_status().content)["module"]

    def command(module):
        (source := Path(folder, "in.json")).write_text(ir.save_json(module))
        words = ["run", source, "-p", "tirx.pipeline", "-o", Path(folder, "out.json")]
        subprocess.run([sys.executable, "-m", "passwire", *words], env=env, check=True)

    return {
        "the drop-in": drop_in,
        "Client over gRPC": through(grpc),
        "Client over HTTP": through(http),
        "asyncio": lambda module: runner.run(awaited(module)),
        "Client with `should_run`": through(grpc, instruments=[Agreeable()]),
        "plain HTTP, text out": plain_json,
        "the CLI, file out": command,
    }


def fresh(count):
    return lambda _: kernels.library(count, secrets.randbits(32))


def link_rows(server):
    """A delayed link against an undelayed one: the difference counts the round trips."""
    for transport in ("grpc", "http"):
        with (
            Link(server, transport) as near,
            Link(server, transport, _ROUND_TRIP_MS / 1e3) as far,
            near.connect() as near_client,
            far.connect() as far_client,
        ):
            cases = [("1 kernel, observed", fresh(1), {"instruments": [Observer()]})]
            cases += [
                ("64 kernels, cold", fresh(64), {}),
                ("64 after one edit", Project(64).edited, {}),
            ]
            for work, make, options in cases:
                slow, fast = (
                    side_by_side({"ms": through(client, **options)}, make, rounds=8)["ms"]
                    for client in (far_client, near_client)
                )
                trips = (slow - fast) / _ROUND_TRIP_MS
                label = (
                    f"lower {work}, {transport}, {_ROUND_TRIP_MS} ms away ({trips:.1f} round trips)"
                )
                yield Row(label, slow, "no delay", fast)


def rows():
    with (
        tempfile.TemporaryDirectory() as folder,
        LiveServer(folder) as server,
        server.connect("grpc") as grpc,
        server.connect("http") as http,
        asyncio.Runner() as runner,
    ):
        for name, call in interfaces(server, grpc, http, runner, folder).items():
            for count, rounds in ((1, 15), (64, 5)):
                ms = side_by_side({"ours": call, "local": lower}, fresh(count), rounds)
                yield Row(f"lower {count}, cold, by {name}", ms["ours"], "in-process", ms["local"])
        yield from link_rows(server)
