"""Types, parsed and checked by the engine."""

import builtins
from dataclasses import dataclass, field

from passwire.mlir._context import Context


@dataclass(frozen=True, repr=False)
class Type:
    asm: str
    """As the engine prints it, so equal types have equal text."""
    kind: str = field(compare=False)
    """The binding's class for it, such as "RankedTensorType"."""
    context: Context = field(compare=False)
    _operation_name: str = field(default="", compare=False)

    @staticmethod
    def parse(asm: str, context: Context | None = None) -> "Type":
        """Raises InvalidInput with the engine's diagnostics if it is not a valid type."""
        if (context := context or Context.current) is None:
            raise RuntimeError("a type needs a Context: pass context=, or use `with Context():`")
        allow = context.allow_unregistered_dialects
        found = context._ask("parse_type", asm=asm, allow_unregistered_dialects=allow)
        cls = _CLASSES.get(found["asm"].partition("<")[0], Type)
        return cls(found["asm"], found["kind"], context, found.get("operation_name", ""))

    @classmethod
    def isinstance(cls, type: "Type") -> bool:
        return builtins.isinstance(type, cls)

    def maybe_downcast(self) -> "Type":
        """`parse` has already chosen the most specific class."""
        return self

    def __str__(self) -> str:
        return self.asm

    def __repr__(self) -> str:
        return f"{self.kind}({self.asm})"


class AnyOpType(Type):
    @staticmethod
    def get(context: Context | None = None) -> "AnyOpType":
        parsed = Type.parse("!transform.any_op", context)
        assert isinstance(parsed, AnyOpType)
        return parsed


class OperationType(Type):
    @staticmethod
    def get(operation_name: str, context: Context | None = None) -> "OperationType":
        escaped = "".join(f"\\{byte:02X}" for byte in operation_name.encode())
        parsed = Type.parse(f'!transform.op<"{escaped}">', context)
        assert isinstance(parsed, OperationType)
        return parsed

    @property
    def operation_name(self) -> str:
        return self._operation_name


_CLASSES: dict[str, type[Type]] = {"!transform.any_op": AnyOpType, "!transform.op": OperationType}
