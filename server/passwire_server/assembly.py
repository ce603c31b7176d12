"""Choosing a server's store, executor and span exporter from its settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from passwire_protos.faults import Code, Fault
from passwire_server.settings import Settings
from passwire_server.store.disk import Disk
from passwire_server.store.store import Store
from passwire_server.workers.executor import Executor
from passwire_server.workers.local import LocalExecutor

if TYPE_CHECKING:
    from passwire_server.telemetry.pass_spans import PassSpans


def make_store(settings: Settings) -> Store:
    disk = Disk(settings.data_dir, settings.max_store_bytes)
    if not settings.store:
        return Store(disk)
    with _needing_extra("cluster", "--store"):
        from passwire_server.cluster.bucket import Bucket
        from passwire_server.cluster.shared_store import SharedStore
    return SharedStore(disk, Bucket(settings.store, settings.store_timeout_seconds))


def make_executor(settings: Settings, local: LocalExecutor) -> Executor:
    """Closing it closes `local` too."""
    if not settings.dask:
        return local
    with _needing_extra("cluster", "--dask"):
        from passwire_server.cluster.dask_executor import DaskExecutor
    return DaskExecutor(settings.dask, settings, local)


def make_pass_spans(settings: Settings) -> "PassSpans | None":
    if not settings.otlp_endpoint:
        return None
    with _needing_extra("otel", "--otlp-endpoint"):
        from passwire_server.telemetry.pass_spans import PassSpans
    return PassSpans(settings.otlp_endpoint)


@contextmanager
def _needing_extra(extra: str, flag: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        fix = f'in Passwire\'s folder, run pip install ".[{extra}]"'
        raise Fault(Code.INVALID_REQUEST, f"{flag} needs the package {package}: {fix}") from None
