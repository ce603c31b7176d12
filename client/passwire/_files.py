"""Reading the user's files, and writing so that no failure leaves one damaged."""

import gzip
import os
import secrets
import shutil
import sys
import zlib
from pathlib import Path

from passwire._errors import InvalidInput

STDOUT = Path("/dev/stdout")
# By name, the file that a shell has redirected one to would be replaced.
_STREAMS = {STDOUT: 1, Path("/dev/stderr"): 2}


def content_suffix(path: str | os.PathLike[str]) -> str:
    """The suffix that tells what a file holds: `.py` for `KERNEL.PY.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def read_file(path: Path) -> bytes:
    try:
        data = path.read_bytes()
        return gzip.decompress(data) if path.suffix.lower() == ".gz" else data
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput(f"can't read {path}: {_reason(error)}") from None


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    path = Path(path)
    try:
        if path.suffix.lower() == ".gz":
            data = gzip.compress(data, 6, mtime=0)
        if path in _STREAMS:
            sys.stdout.flush()  # What was printed before comes first.
            with open(_STREAMS[path], "wb", closefd=False) as stream:
                stream.write(data)
        elif path.exists() and not path.is_file():
            path.write_bytes(data)  # A pipe or a device can't be replaced.
        else:
            _replace(path.resolve(), data)
    except BrokenPipeError:
        raise  # The reader has seen enough, as `head` does, and the CLI then ends quietly.
    except OSError as error:
        raise InvalidInput(f"can't write {path}: {_reason(error)}") from None


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".passwire-{secrets.token_hex(6)}")
    try:
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)
