"""Where remarks go: to a callback, or to a file of LLVM's remark YAML."""

import json
import os
import re
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path

from passwire._files import write_file
from passwire_protos import pb

_TAGS = {"passed": "Passed", "missed": "Missed", "failed": "Failure", "analysis": "Analysis"}
_PLACE = re.compile(r"(.*?):(\d+)(?::(\d+))?", re.DOTALL)


class RemarkPolicy(StrEnum):
    ALL = "all"
    FINAL = "final"


class RemarkFormat(StrEnum):
    YAML = "yaml"
    BITSTREAM = "bitstream"


class RemarkSink:
    def __init__(
        self,
        policy: RemarkPolicy,
        file: str | os.PathLike[str] | None,
        callback: Callable[[pb.Remark], object] | None,
    ) -> None:
        self._file = None if file is None else Path(file).absolute()
        self._callback = callback
        self._postpones = policy == RemarkPolicy.FINAL or self._file is not None
        self._postponed: list[pb.Remark] = []
        if self._file and not (self._file.parent.is_dir() and not self._file.is_dir()):
            raise ValueError(f"can't write remarks to {file}")

    def add(self, remark: pb.Remark) -> None:
        if self._postpones:
            self._postponed.append(remark)
        elif self._callback:
            self._callback(remark)

    def finalize(self) -> None:
        if self._file:
            write_file(self._file, "".join(map(_document, self._postponed)).encode())
        elif self._callback:
            for remark in self._postponed:
                self._callback(remark)


def _document(remark: pb.Remark) -> str:
    place = _PLACE.fullmatch(remark.location)
    file, line, column = place.groups("0") if place else ("<unknown file>", "0", "0")
    lines = [
        f"--- !{_TAGS.get(remark.kind, 'Unknown')}",
        f"Pass: {_quoted(remark.category)}",
        f"Name: {_quoted(remark.name)}",
        f"DebugLoc: {{ File: {_quoted(file)}, Line: {line}, Column: {column} }}",
        f"Function: {_quoted(remark.function or '<unknown function>')}",
        *(["Args:"] if remark.arguments else []),
        *(f"  - {_quoted(each.key)}: {_quoted(each.value)}" for each in remark.arguments),
    ]
    return "\n".join(lines) + "\n...\n"


def _quoted(text: str) -> str:
    """LLVM's own reader knows single quotes alone, but those can't hold a control character."""
    if text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    return json.dumps(character)[1:-1] if ord(character) < 0x7F else f"\\U{ord(character):08x}"
