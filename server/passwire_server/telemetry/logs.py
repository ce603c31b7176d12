"""The log: one JSON object a line, on standard error."""

import json
import logging
import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from passwire_server.telemetry.calls import CURRENT

_WRITE_EVERY_SECONDS = 0.1
_MOST_UNWRITTEN = 10_000


class _JsonLines(logging.Handler):
    """A thread does the writing, so a log that nobody reads loses lines and blocks no request."""

    def __init__(self) -> None:
        super().__init__()
        self.stopping = threading.Event()
        self._unwritten: deque[tuple[logging.LogRecord, str]] = deque(maxlen=_MOST_UNWRITTEN)

    def emit(self, record: logging.LogRecord) -> None:
        call = CURRENT.get()
        self._unwritten.append((record, call.id if call else ""))

    def keep_writing(self) -> None:
        stopped = False
        while not stopped:
            stopped = self.stopping.wait(_WRITE_EVERY_SECONDS)
            lines = [_line(*self._unwritten.popleft()) for _ in range(len(self._unwritten))]
            data = "".join(lines).encode()
            with suppress(OSError):
                while data:
                    data = data[os.write(sys.stderr.fileno(), data) :]


def _line(record: logging.LogRecord, request_id: str) -> str:
    entry = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "logger": record.name,
        "message": record.getMessage(),
        **getattr(record, "fields", {}),
    }
    if request_id:
        entry["request_id"] = request_id
    if record.exc_info:
        entry["exception"] = logging.Formatter().formatException(record.exc_info)
    return json.dumps(entry) + "\n"


@contextmanager
def json_logs(level: str) -> Iterator[None]:
    handler = _JsonLines()
    # Libraries stay at warnings: their debug lines show headers.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("passwire_server").setLevel(level.upper())
    writer = threading.Thread(target=handler.keep_writing, name="log", daemon=True)
    writer.start()
    try:
        yield
    finally:
        handler.stopping.set()
        writer.join(2)
