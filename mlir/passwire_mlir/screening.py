"""Refusing passes that reach files or programs, wherever they are named."""

import re
from collections.abc import Collection, Mapping

from passwire_mlir.binding import Module
from passwire_protos import pb
from passwire_protos.faults import Code, Fault

_READS, _WRITES = "it reads files", "it writes files"
_RUNS = "it writes files and runs programs"
_RESTRICTED_PASSES = {
    "gpu-lower-to-nvvm-pipeline": _RUNS,
    "gpu-lower-to-rocdl-pipeline": _RUNS,
    "gpu-lower-to-xevm-pipeline": _RUNS,
    "gpu-module-to-binary": _RUNS,
    "iree-consteval-jit-globals": "it runs code from the module",
    "iree-hal-dump-executable-benchmarks": _WRITES,
    "iree-hal-dump-executable-sources": _WRITES,
    "iree-hal-inline-dynamic-transformation-pipeline": _RUNS,
    "iree-hal-preprocess-executables-with-tool": _RUNS,
    "iree-hal-serialize-all-executables": _RUNS,
    "iree-hal-serialize-target-executables": _RUNS,
    "iree-hal-substitute-executables": _READS,
    "iree-hal-transformation-pipeline": _RUNS,
    "iree-io-export-parameters": _WRITES,
    "iree-io-generate-splat-parameter-archive": _WRITES,
    "iree-io-import-parameters": _READS,
    "iree-transformation-pipeline": _RUNS,
    "iree-util-dump-module": _WRITES,
    "iree-util-link-modules": _READS,
    "snapshot-op-locations": _WRITES,
    "transform-preload-library": _READS,
}
_FILE_OPTION = re.compile(r"(.*-)?(file|file-?name|paths?)|extra-library|gpu-triple")

_WORD = re.compile(r"[A-Za-z][\w-]*")
_EMPTY_OPTION = re.compile(r"[\w-]+=(?=[ }]|$)")
_ESCAPE = re.compile(r"\\[0-9A-F]{2}")
# How the IR names passes: transform.apply_registered_pass, and IREE's pipeline attributes.
_NAMES_PASSES = ("registered_pass", "pass_pipeline")


def mark_restricted(spec: pb.PassSpec) -> None:
    spec.restricted = _RESTRICTED_PASSES.get(spec.name, "")
    for option in () if spec.restricted else spec.arguments:
        if _FILE_OPTION.fullmatch(option.name):
            option.restricted = "it makes the pass use files"


class Screen:
    """Goes by words, so that no way of quoting or nesting a name can hide it."""

    def __init__(self, specs: Mapping[str, pb.PassSpec], allowed: Collection[str]) -> None:
        self._rules: list[tuple[set[str], str, str]] = []
        for spec in specs.values():
            self._rules.append(({spec.name}, spec.name, spec.restricted))
            self._rules += (
                ({spec.name, option.name}, f"{spec.name}.{option.name}", option.restricted)
                for option in spec.arguments
            )
        self._rules = [rule for rule in self._rules if rule[2] and rule[1] not in allowed]

    def check_text(self, text: str) -> None:
        words = set(_WORD.findall(_EMPTY_OPTION.sub("", text)))
        for needed, name, reason in self._rules:
            if needed <= words:
                advice = f"The operator can pass --allow {name}"
                raise Fault(Code.FORBIDDEN, f"{name} is refused, because {reason}. {advice}")

    def check_module(self, source: bytes, module: Module) -> None:
        if b"\\" not in source and not any(name.encode() in source for name in _NAMES_PASSES):
            return
        # Printing drops comments and settles how strings are spelt.
        text = module.operation.get_asm(
            large_elements_limit=0, large_resource_limit=0, assume_verified=True
        )
        for line in text.splitlines():
            if any(name in line for name in _NAMES_PASSES):
                # An option may be computed from any string in the module.
                if computed := "%" in line.partition("options")[2].rpartition("}")[0]:
                    line = text
                self.check_text(_ESCAPE.sub(" ", line))
                if computed:
                    return
