"""MLIR's Context and types, answered by a server. No MLIR has to be installed here."""

from passwire.mlir._context import Context, DiagnosticHandler
from passwire.mlir._remarks import RemarkFormat, RemarkPolicy
from passwire.mlir._types import AnyOpType, OperationType, Type

__all__ = [
    "AnyOpType",
    "Context",
    "DiagnosticHandler",
    "OperationType",
    "RemarkFormat",
    "RemarkPolicy",
    "Type",
]
