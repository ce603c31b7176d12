"""Values by key in one SQLite file, which brings atomic writes and sharing between servers.

No method raises for a fault of the disk or the file: what can't be read or written is absent.
"""

import fcntl
import logging
import os
import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

FORMAT_VERSION = 1

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE entries (
    key BLOB NOT NULL UNIQUE, used REAL NOT NULL, checksum INTEGER NOT NULL, value BLOB NOT NULL
);
CREATE INDEX by_use ON entries (used);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# These pass with time. After any other the file is of no more use: it is damaged, or its disk
# has no room even to delete rows.
_PASSING_ERRORS = (
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL),
    *(sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN),
)
_IN_RANGE = "key >= ?1 AND key < ?2"
_SLACK_BYTES = 16 << 20
_SECONDS_BETWEEN_WARNINGS = 60

log = logging.getLogger(__name__)


class _ThreadState(threading.local):
    """Each thread has its own connection, so that a read never waits for a write."""

    database: sqlite3.Connection | None = None
    inode: int | None = None


class Disk:
    def __init__(self, data_dir: Path, max_bytes: int) -> None:
        self._path = data_dir / f"store-v{FORMAT_VERSION}" / "store.sqlite"
        self._max_bytes = max_bytes
        self._thread = _ThreadState()
        self._next_warning = 0.0
        self.crowded = True
        """Whether a write may soon evict."""

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        with self._tolerating_faults():
            query = """SELECT CAST(key AS BLOB), checksum, CAST(value AS BLOB) FROM entries
                WHERE key IN (%s) AND value IS NOT NULL"""
            rows = self._connect().execute(query % ",".join("?" * len(keys)), keys).fetchall()
            return {key: value for key, check, value in rows if check == _checksum(key, value)}
        return {}

    def write(self, values: Mapping[bytes, bytes], used: Collection[bytes]) -> None:
        now = time.time()
        rows = [
            (key, now, _checksum(key, value), value)
            for key, value in values.items()
            if len(value) < self._max_bytes
        ]
        with self._tolerating_faults():
            database = self._connect()
            limit = self._limit(database)
            with database:
                uses = [(now, key) for key in used]
                database.executemany("UPDATE entries SET used = ? WHERE key = ?", uses)
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
                _evict(database, limit)
            in_use, free = _bytes_in(database)
            self.crowded = in_use + _SLACK_BYTES > limit
            if in_use + free > limit + _SLACK_BYTES:
                _return_free_space(database)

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
            database = self._connect()
            try:
                with database:
                    database.execute(f"DELETE FROM entries WHERE {_IN_RANGE}", _range(prefix))
            except sqlite3.OperationalError:
                # Deleting rows takes room and a lock. Deleting the file takes neither.
                self._discard()
                raise
            _return_free_space(database)

    def _limit(self, database: sqlite3.Connection) -> int:
        """The cap, or less on a disk that is nearly full: evicting takes room too."""
        total, _, free = shutil.disk_usage(self._path.parent)
        reserve = min(2 * _SLACK_BYTES, total // 2)
        return min(self._max_bytes, sum(_bytes_in(database)) + free - reserve)

    def _connect(self) -> sqlite3.Connection:
        """Follows the path, since the file may have been deleted or replaced."""
        thread = self._thread
        if thread.database is None or thread.inode != self._inode():
            if thread.database is not None:
                thread.database.close()
            thread.database = thread.inode = None
            with self._folder_lock():
                if self._inode() is None:
                    self._unlink()  # An earlier file's log must not be applied to this one.
                database = sqlite3.connect(self._path, timeout=10)
                thread.inode = self._inode()
                database.execute("PRAGMA synchronous = NORMAL")
                database.execute("PRAGMA journal_size_limit = 4194304")
                # On a file of another format this fails, and so discards it.
                if database.execute("PRAGMA user_version").fetchone()[0] != FORMAT_VERSION:
                    database.executescript(_SCHEMA)
            thread.database = database
        return thread.database

    def _inode(self) -> int | None:
        try:
            return os.stat(self._path).st_ino
        except FileNotFoundError:
            return None

    @contextmanager
    def _folder_lock(self) -> Iterator[None]:
        """Only one thread of one server at a time makes or removes the file."""
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    def _discard(self) -> None:
        with suppress(OSError), self._folder_lock():
            # Another thread or server may have replaced it already.
            if self._inode() == self._thread.inode:
                self._unlink()

    def _unlink(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        # Damage can also show as a size that is too large, or as a message that is not text.
        except (sqlite3.Error, OSError, MemoryError, UnicodeError, TypeError) as error:
            if (now := time.monotonic()) >= self._next_warning:
                self._next_warning = now + _SECONDS_BETWEEN_WARNINGS
                log.warning("the store failed, so some results will be computed again: %s", error)
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if not isinstance(error, OSError) and code not in _PASSING_ERRORS:
                self._discard()


def _bytes_in(database: sqlite3.Connection) -> tuple[int, int]:
    """The bytes of the file that are in use, and those that are free."""
    query = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    pages, free, size = database.execute(query).fetchone()
    return (pages - free) * size, free * size


def _evict(database: sqlite3.Connection, size: int) -> None:
    oldest = "DELETE FROM entries WHERE rowid = (SELECT rowid FROM entries ORDER BY used LIMIT 1)"
    while _bytes_in(database)[0] > size and database.execute(oldest).rowcount:
        pass


def _return_free_space(database: sqlite3.Connection) -> None:
    database.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))


def _range(prefix: bytes) -> tuple[bytes, bytes]:
    return prefix, prefix + b"\xff" * 64
