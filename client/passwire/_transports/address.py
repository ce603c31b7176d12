"""Where the server is, and the token for it."""

import ipaddress
import os
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from passwire._errors import InvalidInput
from passwire_protos.data_dir import TOKEN_FILE_NAME, default_data_dir

_DEFAULT_PORTS = {"grpc": 8471, "grpcs": 8471, "http": 80, "https": 443}


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str
    token: str = field(repr=False)

    @classmethod
    def parse(
        cls,
        url: str,
        token: str | None,
        ca_file: str | os.PathLike[str] | None,
        allow_cleartext: bool | None,
    ) -> "Address":
        try:
            parts = urlsplit(url.strip())
            port = parts.port or _DEFAULT_PORTS[parts.scheme]
            if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
                raise KeyError
        except (ValueError, KeyError):
            schemes = ", ".join(f"{scheme}://" for scheme in _DEFAULT_PORTS)
            raise InvalidInput(f"the URL {url!r} needs a host, after one of {schemes}") from None
        token = token or os.environ.get("PASSWIRE_TOKEN")
        if not token and _is_loopback(parts.hostname):
            with suppress(OSError):
                token = (default_data_dir() / TOKEN_FILE_NAME).read_text(encoding="utf-8-sig")
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise InvalidInput("a token can hold only printable ASCII characters")
        return cls(parts.scheme, parts.hostname, port, parts.path.rstrip("/"), token)

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.host)

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
