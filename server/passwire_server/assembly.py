"""Choosing a server's store and executor from its settings."""

from importlib.util import find_spec

from passwire_protos.faults import Code, Fault
from passwire_server.settings import Settings
from passwire_server.store.disk import Disk
from passwire_server.store.store import Store
from passwire_server.workers.executor import Executor
from passwire_server.workers.local import LocalExecutor


def make_store(settings: Settings) -> Store:
    disk = Disk(settings.data_dir, settings.max_store_bytes)
    if not settings.store:
        return Store(disk)
    _require("obstore", "--store")
    from passwire_server.cluster.bucket import Bucket
    from passwire_server.cluster.shared_store import SharedStore

    return SharedStore(disk, Bucket(settings.store, settings.store_timeout_seconds))


def make_executor(settings: Settings, local: LocalExecutor) -> Executor:
    """Closing it closes `local` too."""
    if not settings.dask:
        return local
    _require("distributed", "--dask")
    from passwire_server.cluster.dask_executor import DaskExecutor

    return DaskExecutor(settings.dask, settings, local)


def _require(package: str, flag: str) -> None:
    if find_spec(package) is None:
        message = f'{flag} needs the package {package}: install "passwire[cluster]"'
        raise Fault(Code.INVALID_REQUEST, message)
