from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PassInfo(_message.Message):
    __slots__ = ("name", "opt_level", "required", "traceable")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OPT_LEVEL_FIELD_NUMBER: _ClassVar[int]
    REQUIRED_FIELD_NUMBER: _ClassVar[int]
    TRACEABLE_FIELD_NUMBER: _ClassVar[int]
    name: str
    opt_level: int
    required: _containers.RepeatedScalarFieldContainer[str]
    traceable: bool
    def __init__(self, name: _Optional[str] = ..., opt_level: _Optional[int] = ..., required: _Optional[_Iterable[str]] = ..., traceable: _Optional[bool] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("started", "finished", "skipped", "output", "diagnostic", "remark")
    STARTED_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSTIC_FIELD_NUMBER: _ClassVar[int]
    REMARK_FIELD_NUMBER: _ClassVar[int]
    started: PassStarted
    finished: PassFinished
    skipped: PassSkipped
    output: Output
    diagnostic: Diagnostic
    remark: Remark
    def __init__(self, started: _Optional[_Union[PassStarted, _Mapping]] = ..., finished: _Optional[_Union[PassFinished, _Mapping]] = ..., skipped: _Optional[_Union[PassSkipped, _Mapping]] = ..., output: _Optional[_Union[Output, _Mapping]] = ..., diagnostic: _Optional[_Union[Diagnostic, _Mapping]] = ..., remark: _Optional[_Union[Remark, _Mapping]] = ...) -> None: ...

class PassStarted(_message.Message):
    __slots__ = ("info", "depth")
    INFO_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    info: PassInfo
    depth: int
    def __init__(self, info: _Optional[_Union[PassInfo, _Mapping]] = ..., depth: _Optional[int] = ...) -> None: ...

class PassFinished(_message.Message):
    __slots__ = ("depth", "seconds", "changed", "vetoed")
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    VETOED_FIELD_NUMBER: _ClassVar[int]
    depth: int
    seconds: float
    changed: bool
    vetoed: bool
    def __init__(self, depth: _Optional[int] = ..., seconds: _Optional[float] = ..., changed: _Optional[bool] = ..., vetoed: _Optional[bool] = ...) -> None: ...

class PassSkipped(_message.Message):
    __slots__ = ("info", "depth", "reason")
    class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        REASON_UNSPECIFIED: _ClassVar[PassSkipped.Reason]
        REASON_DISABLED: _ClassVar[PassSkipped.Reason]
        REASON_OPT_LEVEL: _ClassVar[PassSkipped.Reason]
    REASON_UNSPECIFIED: PassSkipped.Reason
    REASON_DISABLED: PassSkipped.Reason
    REASON_OPT_LEVEL: PassSkipped.Reason
    INFO_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    info: PassInfo
    depth: int
    reason: PassSkipped.Reason
    def __init__(self, info: _Optional[_Union[PassInfo, _Mapping]] = ..., depth: _Optional[int] = ..., reason: _Optional[_Union[PassSkipped.Reason, str]] = ...) -> None: ...

class Output(_message.Message):
    __slots__ = ("text", "stderr")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    text: str
    stderr: bool
    def __init__(self, text: _Optional[str] = ..., stderr: _Optional[bool] = ...) -> None: ...

class Diagnostic(_message.Message):
    __slots__ = ("severity", "location", "message", "notes")
    SEVERITY_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    severity: str
    location: str
    message: str
    notes: _containers.RepeatedCompositeFieldContainer[Diagnostic]
    def __init__(self, severity: _Optional[str] = ..., location: _Optional[str] = ..., message: _Optional[str] = ..., notes: _Optional[_Iterable[_Union[Diagnostic, _Mapping]]] = ...) -> None: ...

class Remark(_message.Message):
    __slots__ = ("kind", "name", "category", "function", "location", "message", "arguments")
    class Argument(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CATEGORY_FIELD_NUMBER: _ClassVar[int]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    kind: str
    name: str
    category: str
    function: str
    location: str
    message: str
    arguments: _containers.RepeatedCompositeFieldContainer[Remark.Argument]
    def __init__(self, kind: _Optional[str] = ..., name: _Optional[str] = ..., category: _Optional[str] = ..., function: _Optional[str] = ..., location: _Optional[str] = ..., message: _Optional[str] = ..., arguments: _Optional[_Iterable[_Union[Remark.Argument, _Mapping]]] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("code", "message", "kind", "backtrace", "pass_name", "diagnostics", "retry_after_seconds", "partial_output")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    BACKTRACE_FIELD_NUMBER: _ClassVar[int]
    PASS_NAME_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSTICS_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_SECONDS_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    code: str
    message: str
    kind: str
    backtrace: str
    pass_name: str
    diagnostics: _containers.RepeatedCompositeFieldContainer[Diagnostic]
    retry_after_seconds: float
    partial_output: str
    def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ..., kind: _Optional[str] = ..., backtrace: _Optional[str] = ..., pass_name: _Optional[str] = ..., diagnostics: _Optional[_Iterable[_Union[Diagnostic, _Mapping]]] = ..., retry_after_seconds: _Optional[float] = ..., partial_output: _Optional[str] = ...) -> None: ...
