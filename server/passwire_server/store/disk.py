"""Values by key in one SQLite file, which brings atomic writes and sharing between servers.

No method raises for a fault of the disk or the file: what can't be read or written is absent.
"""

import logging
import sqlite3
import threading
import time
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

FORMAT_VERSION = 1

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
PRAGMA journal_size_limit = 4194304;
CREATE TABLE IF NOT EXISTS entries (
    key BLOB NOT NULL UNIQUE, used REAL NOT NULL, checksum INTEGER NOT NULL, value BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS by_use ON entries (used);
PRAGMA user_version = {FORMAT_VERSION};
"""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_IN_RANGE = "key >= ?1 AND key < ?2"

log = logging.getLogger(__name__)


class Disk:
    def __init__(self, data_dir: Path, max_bytes: int) -> None:
        self._path = data_dir / f"store-v{FORMAT_VERSION}" / "store.sqlite"
        self._max_bytes = max_bytes
        # One connection for each thread, so that a read never waits for a write.
        self._local = threading.local()
        self._generation = 0

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        rows = []
        with self._tolerating_faults():
            query = "SELECT key, checksum, CAST(value AS BLOB) FROM entries WHERE key IN (%s)"
            rows = self._connect().execute(query % ",".join("?" * len(keys)), keys).fetchall()
        return {key: value for key, check, value in rows if check == _checksum(key, value or b"")}

    def write(self, values: Mapping[bytes, bytes], used: Collection[bytes]) -> None:
        now = time.time()
        with self._tolerating_faults(), self._connect() as database:
            database.executemany(
                "UPDATE entries SET used = ? WHERE key = ?", [(now, key) for key in used]
            )
            database.executemany(
                "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)",
                [(key, now, _checksum(key, value), value) for key, value in values.items()],
            )
            self._evict(database)

    def newest(self, prefix: bytes, count: int) -> list[bytes]:
        with self._tolerating_faults():
            query = f"SELECT key FROM entries WHERE {_IN_RANGE} ORDER BY rowid DESC LIMIT ?3"
            return [key for (key,) in self._connect().execute(query, (*_range(prefix), count))]
        return []

    def measure(self, prefix: bytes) -> tuple[int, int]:
        """The number of entries, and their bytes."""
        with self._tolerating_faults():
            query = f"SELECT count(*), total(length(value)) FROM entries WHERE {_IN_RANGE}"
            count, size = self._connect().execute(query, _range(prefix)).fetchone()
            return count, int(size)
        return 0, 0

    def clear(self, prefix: bytes) -> None:
        with self._tolerating_faults():
            with self._connect() as database:
                database.execute(f"DELETE FROM entries WHERE {_IN_RANGE}", _range(prefix))
            database.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def _evict(self, database: sqlite3.Connection) -> None:
        in_use = """SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        oldest = """DELETE FROM entries
            WHERE rowid IN (SELECT rowid FROM entries ORDER BY used LIMIT 8)"""
        while database.execute(in_use).fetchone()[0] > self._max_bytes:
            if not database.execute(oldest).rowcount:
                break

    def _connect(self) -> sqlite3.Connection:
        if getattr(self._local, "generation", None) != self._generation:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._local.database = sqlite3.connect(self._path, timeout=10)
            self._local.database.execute("PRAGMA synchronous = NORMAL")
            if not self._local.database.execute("PRAGMA user_version").fetchone()[0]:
                self._local.database.executescript(_SCHEMA)
            self._local.generation = self._generation
        database: sqlite3.Connection = self._local.database
        return database

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            log.warning("the store failed, so some results will be computed again: %s", error)
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
                self._generation += 1


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))


def _range(prefix: bytes) -> tuple[bytes, bytes]:
    return prefix, prefix + b"\xff" * 64
