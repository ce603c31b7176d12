"""The folder that holds one engine's scratch folders."""

import fcntl
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from passwire_worker.scratch import remove_folder

_PREFIX = "passwire-scratch-"
# A folder that was just made may not be locked yet.
_LEAST_ABANDONED_SECONDS = 10


class ScratchRoot:
    """Of a server and its zygote, the survivor removes it. If both die, the next server does."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        # The lock also keeps systemd-tmpfiles from removing the folder of an idle server.
        self._lock = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        for other in self.path.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                _remove_if_abandoned(other)

    def remove(self) -> None:
        remove_folder(self.path)
        os.close(self._lock)


def _remove_if_abandoned(folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        status = os.fstat(fd)
        if (
            status.st_uid == os.getuid()
            and time.time() - status.st_mtime > _LEAST_ABANDONED_SECONDS
        ):
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_folder(folder)
    finally:
        os.close(fd)
