"""Print passwire_mlir/torch_mlir_passes.txt. Run it with the torch-mlir engine's interpreter.

No API lists passes, and torch-mlir-opt has only a quarter of those that the Python binding has.
So this tries each name-like string in the binding's library as a pass, and then as an option.
"""

import os
import re
import tempfile
from pathlib import Path

import torch_mlir.dialects.torch  # noqa: F401  (It registers passes.)
from torch_mlir import ir
from torch_mlir.passmanager import PassManager

CONTEXT = ir.Context()
STDERR = 2


def candidates() -> list[str]:
    library = Path(ir.__file__).parent / "_mlir_libs" / "libTorchMLIRAggregateCAPI.so"
    strings = re.findall(rb"(?<![\w-])[\w-]{1,80}+(?=\0)", library.read_bytes())
    # The linker stores a string that ends another one only once.
    names = {text.decode() for text in strings if re.fullmatch(rb"[a-z][a-z0-9-]*", text)}
    names |= {name.split("-", cut)[-1] for name in names for cut in range(1, 8)}
    return sorted(name for name in names if name[:1].isalpha())


def is_known(element: str, complaint: str) -> bool:
    start = os.lseek(STDERR, 0, os.SEEK_CUR)
    try:
        PassManager.parse(f"any({element})", CONTEXT)
    except ValueError as error:
        # A pass complains in the exception, and a pipeline on standard error.
        return complaint not in str(error) + os.pread(STDERR, 1000, start).decode()
    return True


def options_of(name: str, words: list[str]) -> list[str]:
    printed = str(PassManager.parse(f"any({name})", CONTEXT))
    # A pass prints its options with their defaults, but for empty lists. A pipeline prints passes.
    own = re.fullmatch(rf"any\({name}(?:\{{(.*)\}})?\)", printed)
    if own and own[1] is None:
        return []
    defaults = dict(re.findall(r"([\w-]+)=([^\s{]*)", own[1])) if own else {}
    return [
        f"{word}={defaults[word]}" if word in defaults else word
        for word in sorted({*words, *defaults})
        if word in defaults or is_known(f"{name}{{{word}=0}}", "no such option")
    ]


if __name__ == "__main__":
    words = candidates()
    with tempfile.TemporaryFile() as complaints:
        os.dup2(complaints.fileno(), STDERR)
    option_words = [word for word in words if "-" in word or len(word) == 1]
    for word in words:
        if is_known(word, "does not refer to a registered pass"):
            print(word, *options_of(word, option_words), flush=True)
