"""Run real compiler passes on a server, and get exactly the local result."""

from passwire._client import Client, connect
from passwire._errors import (
    AccessDenied,
    DeadlineExceeded,
    Error,
    InvalidInput,
    PassError,
    RunError,
    Unavailable,
    Unsupported,
    WorkerCrashed,
)
from passwire._results import Artifact, Result
from passwire._trace import Trace
from passwire_protos.passinfo import PassInfo
from passwire_protos.spans import Span

__all__ = [
    "AccessDenied",
    "Artifact",
    "Client",
    "DeadlineExceeded",
    "Error",
    "InvalidInput",
    "PassError",
    "PassInfo",
    "Result",
    "RunError",
    "Span",
    "Trace",
    "Unavailable",
    "Unsupported",
    "WorkerCrashed",
    "connect",
]


def __getattr__(name: str) -> object:
    # asyncio takes longer to import than a small job takes to run.
    if name == "aio":
        import importlib

        return importlib.import_module("passwire.aio")
    raise AttributeError(f"module 'passwire' has no attribute {name!r}")
