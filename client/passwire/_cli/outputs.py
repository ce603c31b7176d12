"""Where a command writes, and what it must not write over."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import click

from passwire._errors import InvalidInput
from passwire._files import STDOUT


class _Output(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if str(value).endswith("/"):
            self.fail(f"{value} names a folder, not a file", param, ctx)
        return STDOUT if value == "-" else super().convert(value, param, ctx)


OUTPUT = _Output(path_type=Path, readable=False)


def check_outputs(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Refuse to write over an input, or twice to one file."""
    given = {file.resolve() for file in inputs if file.is_file()}
    taken = set()
    for output in outputs:
        if (place := output.resolve()) in given:
            raise InvalidInput(f"{output} is an input, and would be overwritten")
        if place in taken and not output.is_char_device():
            raise InvalidInput(f"two outputs have the same name, and would both go to {output}")
        taken.add(place)


def only_json_on_stdout(as_json: bool) -> AbstractContextManager[object]:
    """What a script or a pass prints then goes to standard error."""
    return redirect_stdout(sys.stderr) if as_json else nullcontext()
