"""Choosing a server's store and executor from its settings."""

from passwire_server.settings import Settings
from passwire_server.store.disk import Disk
from passwire_server.store.store import Store
from passwire_server.workers.executor import Executor
from passwire_server.workers.local import LocalExecutor


def make_store(settings: Settings) -> Store:
    return Store(Disk(settings.data_dir, settings.max_store_bytes))


def make_executor(settings: Settings, local: LocalExecutor) -> Executor:
    """Closing it closes `local` too."""
    return local
