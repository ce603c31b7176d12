"""Length-prefixed messages, for byte streams that have no framing of their own."""

import struct

from google.protobuf.message import Message

from passwire_protos import pb
from passwire_protos.faults import Code, Fault
from passwire_protos.methods import MAX_MESSAGE_BYTES

MEDIA_TYPE = "application/x-passwire-frames"
_HEADER = struct.Struct("!?I")  # Whether the body is a Failure, and its length.


def frame(message: Message) -> bytes:
    body = message.SerializeToString()
    return _HEADER.pack(isinstance(message, pb.Failure), len(body)) + body


class Deframer:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self) -> bytes | None:
        """Return the next whole message's bytes, if it has arrived. Raise a framed Failure."""
        if len(self._buffer) < _HEADER.size:
            return None
        is_failure, length = _HEADER.unpack_from(self._buffer)
        if length > MAX_MESSAGE_BYTES:
            raise Fault(Code.TOO_LARGE, f"a message may have at most {MAX_MESSAGE_BYTES} bytes")
        end = _HEADER.size + length
        if len(self._buffer) < end:
            return None
        body = bytes(memoryview(self._buffer)[_HEADER.size : end])
        del self._buffer[:end]
        if is_failure:
            raise Fault.of(pb.Failure.FromString(body))
        return body

    @property
    def incomplete(self) -> bool:
        return bool(self._buffer)
