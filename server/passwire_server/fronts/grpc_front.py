"""The gRPC front, with health and reflection."""

from contextlib import aclosing
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from passwire_protos import pb
from passwire_protos.methods import (
    FAILURE_METADATA,
    MAX_MESSAGE_BYTES,
    METHODS,
    SERVICE_NAME,
    Method,
)
from passwire_server.access import Access
from passwire_server.fronts.dispatch import failure_of, handler_of, statuses_of
from passwire_server.service import Service

_OPTIONS = [
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
]
# gRPC drops metadata above 8 kB, and the message goes in twice, once percent-encoded.
_STATUS_MESSAGE_BYTES = 1500
_HANDLER_KINDS: dict[tuple[bool, bool], Any] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


class GrpcFront:
    def __init__(self, service: Service, access: Access) -> None:
        self._server = grpc.aio.server(options=_OPTIONS)
        handlers = {name: _handler(service, access, method) for name, method in METHODS.items()}
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(SERVICE_NAME, handlers)]
        )
        self._health = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = (SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, self._server)

    async def start(self, address: str) -> int:
        try:
            port = self._server.add_insecure_port(address)
        except RuntimeError:
            raise OSError(f"can't listen for gRPC on {address}: is it in use?") from None
        await self._server.start()
        await self._health.set(SERVICE_NAME, health_pb2.HealthCheckResponse.SERVING)
        return port

    async def stop(self, grace_seconds: float) -> None:
        await self._health.enter_graceful_shutdown()
        await self._server.stop(grace_seconds)


def _handler(service: Service, access: Access, method: Method) -> Any:
    answer = handler_of(service, method)

    async def handle(request: Any, context: Any) -> Any:
        try:
            caller = access.authenticate(dict(context.invocation_metadata()).get("authorization"))
            if method.streams_requests:
                request = aiter(request)
            if not method.streams_responses:
                return await answer(caller, request)
            async with aclosing(answer(caller, request)) as responses:
                async for response in responses:
                    await context.write(response)
            return None
        except grpc.aio.BaseError:
            return None  # The client has gone.
        except Exception as error:
            failure = failure_of(error)
        message = failure.message.encode()[:_STATUS_MESSAGE_BYTES].decode(errors="ignore")
        brief = pb.Failure(
            code=failure.code, message=message, retry_after_seconds=failure.retry_after_seconds
        )
        _, status = statuses_of(failure)
        return await context.abort(
            status, message, ((FAILURE_METADATA, brief.SerializeToString()),)
        )

    make = _HANDLER_KINDS[method.streams_requests, method.streams_responses]
    return make(handle, method.request.FromString, method.response.SerializeToString)
