"""Describing a pass factory's parameters for the catalog."""

import inspect
import json
import re
from collections.abc import Callable
from typing import Any

from passwire_protos import pb

_SCALARS = ("bool", "int", "float", "str")
_CONTAINERS = {"list": "list", "List": "list", "Sequence": "list", "dict": "dict", "Dict": "dict"}


def type_name(annotation: object) -> str:
    """Engines write annotations as types and as strings, so this goes by their text."""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"\w+\.", "", text)
    text = re.sub(r"^Optional\[(.*)\]$|^None \| | \| None$", r"\1", text)
    if text in _SCALARS:
        return text
    if "Callable" in text:
        return "callable"
    if re.search(r"\bTarget\b", text):
        return "target"
    outer = re.fullmatch(r"(\w+)(\[[^|]*\])?", text)
    return _CONTAINERS.get(outer[1], "any") if outer else "any"


def describe_parameters(factory: Callable[..., Any]) -> list[pb.Option]:
    doc = inspect.getdoc(factory) or ""
    return [
        _describe(parameter, doc)
        for parameter in inspect.signature(factory).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def summary_of(factory: Callable[..., Any]) -> str:
    """The docstring up to its first numpydoc section."""
    return re.split(r"\n+\w[\w ]*\n-{3,}", inspect.getdoc(factory) or "")[0].strip()


def _describe(parameter: inspect.Parameter, doc: str) -> pb.Option:
    documented = re.search(rf"^{parameter.name} ?: ?(.*)\n((?: +.*\n?)*)", doc, re.MULTILINE)
    option = pb.Option(name=parameter.name, required=parameter.default is parameter.empty)
    if parameter.annotation is not parameter.empty:
        option.type = type_name(parameter.annotation)
    elif parameter.name == "target":
        option.type = "target"
    elif type(parameter.default).__name__ in _SCALARS:
        option.type = type(parameter.default).__name__
    else:
        option.type = type_name(documented[1]) if documented else "any"
    if documented:
        option.doc = " ".join(documented[2].split())
    if not option.required:
        option.default = json.dumps(parameter.default, default=str)
    return option
