"""What a worker and the programs that it started take together.

Resource limits bind each process and file alone, miss shared memory, and count processes by user.
"""

import errno
import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from passwire_server.settings import Limits

_MOST_FILES = 20_000
_BLOCK_BYTES = 512
# Positions in /proc/PID/stat, counted after the program's name.
_THREADS, _RESIDENT_PAGES = 17, 21


def limit_passed(group: int, scratch: Path, limits: Limits) -> str | None:
    """The name of a limit that the process group is past. It blocks."""
    tasks = memory = unnamed_bytes = 0
    for pid in _members(group):
        with suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            tasks += int(fields[_THREADS])
            memory += int(fields[_RESIDENT_PAGES]) * mmap.PAGESIZE
            unnamed_bytes += _unnamed_file_bytes(pid)
        if tasks > limits.max_worker_tasks:
            return "max_worker_tasks"
        if memory > limits.max_worker_memory_bytes:
            return "max_worker_memory_bytes"
    if _holds_more(scratch, limits.max_scratch_bytes - unnamed_bytes):
        return "max_scratch_bytes"
    return None


def _members(group: int) -> Iterator[int]:
    """A confined process can't leave its group."""
    with suppress(FileNotFoundError):
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError):
                if os.getpgid(pid) == group:
                    yield pid


def _unnamed_file_bytes(pid: int) -> int:
    sizes = {}
    for name in os.listdir(f"/proc/{pid}/fd"):
        with suppress(OSError):
            if not (status := os.stat(f"/proc/{pid}/fd/{name}")).st_nlink:
                sizes[status.st_dev, status.st_ino] = status.st_blocks * _BLOCK_BYTES
    return sum(sizes.values())


def _holds_more(scratch: Path, room: int) -> bool:
    folders, files = [str(scratch)], 0
    while folders and room >= 0:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if (files := files + 1) > _MOST_FILES:
                        return True
                    with suppress(FileNotFoundError):
                        room -= entry.stat(follow_symlinks=False).st_blocks * _BLOCK_BYTES
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            pass  # The job removed it meanwhile.
        except OSError as error:
            # A folder that is locked, or too deep to name, could hide anything.
            return error.errno in (errno.EACCES, errno.ENAMETOOLONG)
    return room < 0
