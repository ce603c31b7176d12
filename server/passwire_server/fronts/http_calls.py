"""Reading a run or compile call from an HTTP body: JSON, or a form with the module as a file."""

import io
from collections.abc import AsyncIterator
from typing import Any, BinaryIO

from pydantic import ValidationError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from passwire_protos import pb
from passwire_protos.faults import Code, Fault
from passwire_server.fronts.http_documents import CompileCall, RunCall, form_value

_MAX_FIELD_BYTES = 1 << 20


async def limited_body(request: Request, limit: int) -> AsyncIterator[bytes]:
    too_large = Fault(Code.TOO_LARGE, f"the request is larger than max_upload_bytes ({limit})")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise too_large
        yield chunk


async def read_call(
    request: Request, model: type[RunCall | CompileCall], limit: int
) -> tuple[pb.RunRequest, BinaryIO]:
    try:
        if request.headers.get("content-type", "").startswith("multipart/form-data"):
            fields, file = await _read_form(request, limit)
            call = model.model_validate(fields)
        else:
            body = b"".join([chunk async for chunk in limited_body(request, limit)])
            call, file = model.model_validate_json(body.removeprefix(b"\xef\xbb\xbf")), None
        return call.to_request(), file or io.BytesIO(call.module.encode())
    except ValidationError as error:
        found = (f"{'.'.join(map(str, e['loc'])) or 'body'}: {e['msg']}" for e in error.errors())
        raise Fault(Code.INVALID_REQUEST, "; ".join(found)) from None
    except (MultiPartException, ValueError) as error:
        raise Fault(Code.INVALID_REQUEST, f"the body can't be read: {error}") from None


async def _read_form(request: Request, limit: int) -> tuple[dict[str, Any], BinaryIO | None]:
    body: Any = limited_body(request, limit)
    form = await MultiPartParser(request.headers, body, max_part_size=limit, max_files=8).parse()
    fields: dict[str, Any] = {}
    file = None
    for name, value in form.items():
        if not isinstance(value, UploadFile):
            fields[name] = form_value(name, value)
        elif name == "module":
            fields[name], file = "", value.file
        elif (value.size or 0) > _MAX_FIELD_BYTES:
            raise Fault(Code.TOO_LARGE, f"the field {name} has over {_MAX_FIELD_BYTES} bytes")
        else:
            fields[name] = form_value(name, (await value.read()).decode("utf-8-sig"))
    return fields, file


def body_schema(model: type[RunCall | CompileCall]) -> dict[str, Any]:
    """The OpenAPI request body, with the nested model written in place."""
    schema = model.model_json_schema()
    schema["properties"]["context"]["anyOf"][0] = schema.pop("$defs")["Context"]
    form = {
        "type": "object",
        "required": schema["required"],
        "properties": {name: {"type": "string"} for name in schema["properties"]},
        "description": "The same fields. `module` is a file; those that are not text are JSON.",
    }
    form["properties"]["module"]["format"] = "binary"
    content = {"application/json": {"schema": schema}, "multipart/form-data": {"schema": form}}
    return {"requestBody": {"required": True, "content": content}}
