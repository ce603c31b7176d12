"""Refusing what would make the engine reach files or programs."""

import json
import re
from collections.abc import Collection

from passwire_protos.faults import Code, Fault

_RESTRICTED = {
    "ffi.Module": "a runtime module is loaded as code",
    "ir.EnvFunc": "it names any function of the engine",
    "pragma_import_llvm": "it reads a file",
    "cl-opt": "it sets LLVM's command-line options",
    "llvm-options": "it sets LLVM's command-line options",
    "from_device": "it queries a device",
}
# JSON can spell any letter as an escape.
_ESCAPED_ASCII = re.compile(rb"\\u00[2-7][0-9a-fA-F]")


def screen(data: bytes, allowed: Collection[str]) -> None:
    """Check JSON text: a module, a target or arguments."""
    if b"\\u00" in data:
        data = _ESCAPED_ASCII.sub(lambda match: json.loads(b'"%s"' % match[0]).encode(), data)
    for name, reason in _RESTRICTED.items():
        if name not in allowed and f'"{name}"'.encode() in data:
            message = f"{name} is refused, because {reason}. The operator can pass --allow {name}"
            raise Fault(Code.FORBIDDEN, message)
