"""The passes that a binding has, with their options."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from passwire_mlir.binding import Binding
from passwire_mlir.screening import mark_restricted
from passwire_protos import pb

_PASS_SECTIONS = re.compile(r"^    Passes:\n.*?(?=^  --)", re.MULTILINE | re.DOTALL)
_ENTRY = re.compile(r"^ {6}(  )?--?([\w-]+?)(?:[= ]<(.*?)>)? *- (.*)|^ {4}=(\S+)", re.MULTILINE)
_TYPES = {"": "bool", "number": "float", **dict.fromkeys(("int", "uint", "long", "ulong"), "int")}


def stock_passes(binding: Binding) -> dict[str, pb.PassSpec]:
    specs = {spec.name: spec for spec in _documented(binding.tool)}
    if binding.wheel.pass_list:
        lines = Path(__file__).with_name(binding.wheel.pass_list).read_text().splitlines()
        specs = {spec.name: specs.get(spec.name, spec) for spec in map(_listed, lines)}
    for spec in specs.values():
        spec.info.name = spec.name
        mark_restricted(spec)
    return dict(sorted(specs.items()))


def _documented(tool: Path) -> list[pb.PassSpec]:
    text = subprocess.run([tool, "--help"], capture_output=True, text=True, check=True).stdout
    specs: list[pb.PassSpec] = []
    for indent, name, kind, doc, choice in _ENTRY.findall(_PASS_SECTIONS.findall(text)[0]):
        if choice:
            option = specs[-1].arguments[-1]
            option.doc += f", {choice}" if "One of: " in option.doc else f" One of: {choice}"
        elif indent:
            specs[-1].arguments.add(name=name, type=_TYPES.get(kind, "str"), doc=doc.strip())
        else:
            specs.append(pb.PassSpec(name=name, doc=doc.strip()))
    return specs


def _listed(line: str) -> pb.PassSpec:
    name, *options = line.split()
    return pb.PassSpec(name=name, arguments=_listed_options(options))


def _listed_options(options: list[str]) -> Iterator[pb.Option]:
    for option in options:
        name, equals, default = option.partition("=")
        if not equals:
            yield pb.Option(name=name, type="any")
        elif re.fullmatch(r"true|false|-?\d+", default):
            yield pb.Option(name=name, type=type(json.loads(default)).__name__, default=default)
        else:
            yield pb.Option(name=name, type="str", default=json.dumps(default))
