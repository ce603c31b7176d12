"""One module as the blobs of a part: its JSON, and then, after a line break, its tensors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from blake3 import blake3

from passwire_protos import blobs, pb
from passwire_protos.blobs import Contents
from passwire_tvm import serialization, tensors
from passwire_tvm.native import IRModule

Check = Callable[[bytes], None]
"""Given a part's JSON before it is loaded."""

_TENSOR = b'"ffi.Tensor"'
_GLOBAL_VAR = b'"ir.GlobalVar"'
# Below this, a blob of its own would cost more to name and to store than to send again.
_LEAST_BLOB_BYTES = 128


@dataclass(frozen=True)
class Saved:
    part: pb.Part
    contents: Contents
    global_vars: int
    _tensors: list[Any]
    _tensors_digest: bytes | None
    """None if the JSON has tensors, which can't be watched."""

    def is_current(self) -> bool:
        """All else in a module is immutable, but a tensor can be overwritten in place."""
        if not self._tensors:
            return self._tensors_digest is not None
        return self._tensors_digest == _digest(map(tensors.bytes_of, self._tensors))


def save(module: IRModule, locations: pb.Locations | None) -> Saved:
    graph, taken = tensors.take_out(module)
    data = serialization.save(graph)
    if locations:
        data = serialization.relocate(data, locations)
    watchable = _TENSOR not in data
    global_vars = data.count(_GLOBAL_VAR)
    if not taken:
        return Saved(*blobs.cut(data), global_vars, [], b"" if watchable else None)

    runs = [[data, b"\n"]]
    copies = [bytes(tensors.bytes_of(tensor)) for tensor in taken]
    for copy in copies:
        if len(copy) < _LEAST_BLOB_BYTES and (
            len(runs) == 1 or len(runs[-1][0]) < _LEAST_BLOB_BYTES
        ):
            runs[-1].append(copy)
        else:
            runs.append([copy])
    part = pb.Part()
    contents: Contents = {}
    for run in map(b"".join, runs):
        part.size += len(run)
        for start in range(0, len(run), blobs.MAX_BLOB_BYTES):
            chunk = run[start : start + blobs.MAX_BLOB_BYTES]
            part.chunks.append(digest := blobs.digest_of(chunk))
            contents[digest] = chunk
    return Saved(part, contents, global_vars, taken, _digest(copies) if watchable else None)


def load(data: bytes, check: Check | None = None) -> tuple[IRModule, bool]:
    """Also tells whether the module has tensors, and so must not be given out twice."""
    text = json_in(data)
    if check:
        check(text)
    graph = serialization.load_graph(text, subnormals=True)
    if has_tail := len(text) < len(data):
        graph = tensors.put_back(graph, memoryview(data)[len(text) + 1 :])
    return serialization.require_module(graph), has_tail or _TENSOR in text


def json_in(data: bytes) -> bytes:
    end = data.find(b"\n")
    return data if end < 0 else data[:end]


def _digest(pieces: Iterable[bytes | memoryview]) -> bytes:
    hasher = blake3()
    for piece in pieces:
        hasher.update(piece)
    return hasher.digest()
