"""Tokens, and whom they stand for."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from passwire_protos.data_dir import TOKEN_FILE_NAME
from passwire_protos.faults import Code, Fault
from passwire_server.settings import Settings


@dataclass(frozen=True)
class Caller:
    name: str
    """The unit of fairness in the queue."""
    tenant: str
    """Whose modules, results and cache the caller sees."""


class Access:
    def __init__(self, settings: Settings) -> None:
        if settings.token:
            token = settings.token.get_secret_value()
        else:
            token = _stored_token(settings.data_dir / TOKEN_FILE_NAME)
        self._callers = {token.strip().encode(): Caller("default", "default")}

    def authenticate(self, authorization: str | None) -> Caller:
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise Fault(Code.UNAUTHENTICATED, "the server wants a token: set PASSWIRE_TOKEN")
        given = token.strip().encode()
        matches = [
            caller for known, caller in self._callers.items() if hmac.compare_digest(known, given)
        ]
        if not matches:
            raise Fault(Code.UNAUTHENTICATED, "the server does not accept this token")
        return matches[0]


def _stored_token(path: Path) -> str:
    if not path.exists():
        # Linking publishes a whole file, for the owner alone, and lets one of two servers win.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            print(secrets.token_urlsafe(32), file=draft, flush=True)
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text(encoding="utf-8-sig")
