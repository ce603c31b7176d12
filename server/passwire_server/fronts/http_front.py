"""The HTTP front's routes."""

import functools
from importlib import metadata
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import Response, StreamingResponse

from passwire_protos import pb
from passwire_protos.documents import to_document
from passwire_protos.faults import Code, Fault
from passwire_server.access import Access, Caller
from passwire_server.fronts import http_replies as replies
from passwire_server.fronts.dispatch import failure_of
from passwire_server.fronts.files import result_bytes, run_file
from passwire_server.fronts.http_calls import body_schema, read_call
from passwire_server.fronts.http_documents import (
    CompileCall,
    Problem,
    RunCall,
    RunDocument,
)
from passwire_server.fronts.http_rpc import call_method
from passwire_server.fronts.http_traces import add_trace_routes
from passwire_server.service import Service

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "The request caused a refusal or a failure.",
        "content": {replies.PROBLEM_TYPE: {"schema": Problem.model_json_schema()}},
    }
}
_SOURCE_TYPE, _BINARY_TYPE = "text/plain", "application/octet-stream"


def create_app(service: Service, access: Access) -> FastAPI:
    # The stock documentation pages load scripts from other hosts.
    app = FastAPI(
        title="Passwire", version=metadata.version("passwire"), openapi_url=None, docs_url=None
    )
    limit = service.settings.max_upload_bytes

    class Bearer(HTTPBearer):
        async def __call__(self, request: HTTPConnection) -> Any:
            return access.authenticate(request.headers.get("authorization"))

    Authenticated = Annotated[Caller, Depends(Bearer())]

    @app.post(
        "/v1/run",
        openapi_extra=body_schema(RunCall),
        responses={200: {"model": RunDocument, "content": {replies.EVENT_STREAM: {}}}, **_PROBLEMS},
    )
    async def run(request: Request, caller: Authenticated) -> Response:
        """Run a pipeline. With `Accept: text/event-stream`, events come as they happen."""
        responses = run_file(service, caller, *await read_call(request, RunCall, limit))
        read = functools.partial(result_bytes, service, caller)
        if replies.EVENT_STREAM in request.headers.get("accept", ""):
            first = await replies.while_connected(request, anext(responses))
            return replies.event_stream(first, responses, read)
        record = await replies.while_connected(request, replies.collect(responses))
        if record.last.HasField("failure"):
            return replies.problem(record.last.failure, record)
        return StreamingResponse(replies.run_document(record, read), media_type="application/json")

    @app.post(
        "/v1/compile",
        openapi_extra=body_schema(CompileCall),
        response_class=Response,
        responses={200: {"content": {_BINARY_TYPE: {}, _SOURCE_TYPE: {}}}, **_PROBLEMS},
    )
    async def compile_module(request: Request, caller: Authenticated) -> Response:
        """Compile a module. The body of the response is the artifact."""
        responses = run_file(service, caller, *await read_call(request, CompileCall, limit))
        record = await replies.while_connected(request, replies.collect(responses))
        last = record.last
        if last.HasField("failure"):
            return replies.problem(last.failure, record)
        return StreamingResponse(
            result_bytes(service, caller, last),
            media_type=_SOURCE_TYPE if last.result.form == pb.FORM_SOURCE else _BINARY_TYPE,
            headers={
                "Content-Length": str(last.result.parts[0].size),
                "Passwire-Cached": str(last.cached).lower(),
            },
        )

    @app.get("/v1/passes", responses=_PROBLEMS)
    async def passes(caller: Authenticated, engine: str = "") -> list[dict[str, Any]]:
        """List an engine's passes, with their arguments."""
        catalog = await service.get_catalog(caller, pb.CatalogRequest(engine=engine))
        return [to_document(spec) for spec in catalog.passes]

    @app.get("/v1/configs", responses=_PROBLEMS)
    async def configs(caller: Authenticated, engine: str = "") -> list[dict[str, Any]]:
        """List an engine's config options."""
        catalog = await service.get_catalog(caller, pb.CatalogRequest(engine=engine))
        return [to_document(option) for option in catalog.configs]

    @app.get("/v1/engines", responses=_PROBLEMS)
    async def engines(caller: Authenticated) -> list[dict[str, Any]]:
        """List the engines, and what keeps any from running."""
        info = await service.get_server_info(caller, pb.ServerInfoRequest())
        return [to_document(engine) for engine in info.engines]

    @app.get("/v1/server", responses=_PROBLEMS)
    async def server(caller: Authenticated) -> dict[str, Any]:
        """Give the server's versions and limits."""
        return to_document(await service.get_server_info(caller, pb.ServerInfoRequest()))

    @app.post("/v1/rpc/{method}", include_in_schema=False)
    async def rpc(method: str, request: Request, caller: Authenticated) -> Response:
        return await call_method(service, caller, method, request)

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi(caller: Authenticated) -> dict[str, Any]:
        return app.openapi()

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        """Answer as long as the process lives."""
        return {"status": "ok"}

    @app.get("/readyz")
    async def readyz() -> dict[str, str]:
        """Answer when the server takes jobs."""
        return {"status": "ok"}

    add_trace_routes(app, service, access)
    for kind in (Fault, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _as_problem)
    return app


async def _as_problem(request: Request, error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=499)
    if isinstance(error, HTTPException):
        code = Code.NOT_FOUND if error.status_code == 404 else Code.INVALID_REQUEST
        error = Fault(code, f"{error.detail}: {request.method} {request.url.path[:200]}")
    return replies.problem(failure_of(error))
