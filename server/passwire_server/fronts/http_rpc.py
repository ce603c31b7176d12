"""The gRPC service's own messages over plain HTTP, for the Python client."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from google.protobuf.message import DecodeError, Message
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from passwire_protos.faults import Code, Fault
from passwire_protos.framing import MEDIA_TYPE, Deframer, frame
from passwire_protos.methods import METHODS, Method
from passwire_server.access import Caller
from passwire_server.fronts.dispatch import failure_of, handler_of
from passwire_server.fronts.http_calls import limited_body
from passwire_server.fronts.http_replies import UNBUFFERED, while_connected
from passwire_server.service import Service


async def call_method(service: Service, caller: Caller, name: str, request: Request) -> Response:
    method = METHODS.get(name)
    if method is None or (method.streams_requests and method.streams_responses):
        raise Fault(Code.NOT_FOUND, f"HTTP has no method {name[:80]!r}")
    answer = handler_of(service, method)
    messages = _messages(request, method, service.settings.max_upload_bytes)
    if method.streams_requests:
        return Response(frame(await answer(caller, messages)), media_type=MEDIA_TYPE)
    given = [message async for message in messages]
    if len(given) != 1:
        raise Fault(Code.INVALID_REQUEST, f"{name} takes one message")
    if not method.streams_responses:
        return Response(frame(await answer(caller, given[0])), media_type=MEDIA_TYPE)
    responses = answer(caller, given[0])
    # A refusal comes before the first response, and so still gets its own status.
    first = await while_connected(request, anext(responses, None))
    return StreamingResponse(_frames(first, responses), media_type=MEDIA_TYPE, headers=UNBUFFERED)


async def _messages(request: Request, method: Method, limit: int) -> AsyncIterator[Any]:
    frames = Deframer()
    async for chunk in limited_body(request, limit):
        frames.feed(chunk)
        try:
            while (body := frames.take()) is not None:
                yield method.request.FromString(body)
        except DecodeError as error:
            raise Fault(Code.INVALID_REQUEST, f"{error}") from None
    if frames.incomplete:
        raise Fault(Code.INVALID_REQUEST, "the body ends inside a message")


async def _frames(
    first: Message | None, rest: AsyncGenerator[Message, None]
) -> AsyncIterator[bytes]:
    try:
        async with aclosing(rest):
            if first is not None:
                yield frame(first)
            async for response in rest:
                yield frame(response)
    except Exception as error:
        yield frame(failure_of(error))
