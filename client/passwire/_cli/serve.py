"""`passwire serve`. Its flags are the server's settings."""

import typing
from typing import Any

import click
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from passwire._errors import InvalidInput, Unavailable, error_from
from passwire_protos.faults import Fault
from passwire_server.settings import Limits, Settings


def _serve(**flags: Any) -> None:
    from passwire_server.serve import serve

    given = {name: value for name, value in flags.items() if value not in (None, ())}
    try:
        serve(Settings(**given))
    except ValidationError as error:
        found = (
            f"{'.'.join(map(str, e['loc'])) or 'settings'}: {e['msg']}" for e in error.errors()
        )
        raise InvalidInput("; ".join(found)) from None
    except Fault as fault:
        raise error_from(fault.failure) from None
    except OSError as error:
        raise Unavailable(str(error)) from None


def _flag(name: str, field: FieldInfo) -> click.Option:
    default = field.default if isinstance(field.default, int | float | str) else None
    return click.Option(
        [f"--{name.replace('_', '-')}"],
        multiple=typing.get_origin(field.annotation) is list,
        metavar="N" if field.annotation in (int, float) else None,
        help=f"{field.description}" + ("" if default is None else f" [default: {default}]"),
    )


# A token has no description, and so no flag: other users can read a command line.
_fields = {name: field for name, field in Settings.model_fields.items() if field.description}
serve_command = click.Command(
    "serve",
    callback=_serve,
    params=[
        _flag(name, _fields[name]) for name in sorted(_fields, key=Limits.model_fields.__contains__)
    ],
    help="Serve gRPC and HTTP. Each flag is also a PASSWIRE_* variable.",
)
