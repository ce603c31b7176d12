"""What ran, where, and for how long."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

from passwire._dialects import Dialect
from passwire._errors import InvalidInput
from passwire._remote_run import RemoteRun
from passwire_protos import pb
from passwire_protos.faults import unknown
from passwire_protos.spans import Span, SpanFolder


@dataclass(eq=False)
class LocalPass:
    """A pass that ran in this process, with its modules before and after."""

    span: Span
    modules: list[Any] = field(default_factory=list)

    @property
    def spans(self) -> list[Span]:
        return [self.span]

    def module_at(self, span: Span, edge: int) -> Any:
        return self.modules[edge]


@dataclass(eq=False)
class RemotePasses:
    run: RemoteRun
    dialect: Dialect
    depth: int = 0
    hide_root: bool = False

    @functools.cached_property
    def folder(self) -> SpanFolder:
        folder = SpanFolder()
        for response in self.run.responses:
            folder.add(response.events, "cache" if response.cached else "server")
        if self.hide_root:
            del folder.spans[:1]
        for span in folder.spans:
            span.depth += self.depth - self.hide_root
        return folder

    @property
    def spans(self) -> list[Span]:
        return self.folder.spans

    def module_at(self, span: Span, edge: int) -> Any:
        return self.dialect.load(self.run.snapshot(span.moments[edge]))


class Trace(Sequence[Span]):
    """One span for each pass, in the order of their starts."""

    def __init__(self, sections: Sequence[LocalPass | RemotePasses]) -> None:
        self._sections = sections

    @functools.cached_property
    def _section_of(self) -> dict[Span, LocalPass | RemotePasses]:
        return {span: section for section in self._sections for span in section.spans}

    @functools.cached_property
    def spans(self) -> list[Span]:
        return list(self._section_of)

    @property
    def messages(self) -> list[pb.Event]:
        """All output, diagnostics and remarks, in order."""
        return [
            event
            for section in self._sections
            if isinstance(section, RemotePasses)
            for response in section.run.responses
            for event in response.events
            if event.WhichOneof("kind") in ("output", "diagnostic", "remark")
        ]

    def before(self, which: Span | str | int) -> Any:
        """The module that went into a pass, given as a span, an index or a name's first run."""
        return self._module_at(which, 0)

    def after(self, which: Span | str | int) -> Any:
        return self._module_at(which, 1)

    def find(self, which: Span | str | int) -> Span:
        if isinstance(which, int):
            return self.spans[which]
        if isinstance(which, Span):
            return which
        for span in self.spans:
            if span.name == which:
                return span
        raise InvalidInput(unknown("pass in the trace", which, {span.name for span in self.spans}))

    def _module_at(self, which: Span | str | int, edge: int) -> Any:
        span = self.find(which)
        if span.status == "skipped" or (edge and span.status == "failed"):
            raise InvalidInput(f"there is no such module: {span.name} has the status {span.status}")
        return self._section_of[span].module_at(span, 0 if span.status == "vetoed" else edge)

    @overload
    def __getitem__(self, index: int) -> Span: ...
    @overload
    def __getitem__(self, index: slice) -> list[Span]: ...
    def __getitem__(self, index: int | slice) -> Span | list[Span]:
        return self.spans[index]

    def __iter__(self) -> Iterator[Span]:
        return iter(self.spans)

    def __len__(self) -> int:
        return len(self.spans)

    def __repr__(self) -> str:
        return "\n".join(
            f"{'  ' * span.depth + span.name:48} {span.seconds * 1e3:9.2f} ms  {span.where:6}"
            f"  {'changed' if span.changed else span.status}"
            for span in self.spans
        )
