"""Finding the first pass at which two runs part."""

import difflib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from passwire._errors import InvalidInput
from passwire._history import contents_from
from passwire._sources import Source
from passwire._trace import Trace
from passwire_protos import pb
from passwire_protos.spans import Span
from passwire_report.changes import AFTER, BEFORE, Edge, changes_between, digests_in, unified_diff
from passwire_report.table import one_line, outcome_of

_Pair = tuple[Span | None, Span | None]


@dataclass(frozen=True, repr=False)
class Comparison:
    same: bool
    """True if the runs never part."""
    same_result: bool
    """Runs that part may still end with the same IR."""
    traces: tuple[Trace, Trace]
    first: Span | None = None
    """The first run's pass at the parting. None if only the second has one there."""
    second: Span | None = None
    diff: str = ""
    """From the first run's IR to the second's, just after the parting."""

    @property
    def name(self) -> str | None:
        span = self.first or self.second
        return span.name if span else None

    def __repr__(self) -> str:
        if self.same:
            return "The runs give the same IR after every pass."
        if self.name is None:
            return "The runs start from different modules."
        lines = [f"The runs part at {one_line(self.name)}."]
        sides = zip(("first: ", "second:"), (self.first, self.second), self.traces, strict=True)
        for label, span, trace in sides:
            told = (
                span and f"{one_line(span.name)}, at index {trace.index(span)}: {outcome_of(span)}"
            )
            if span and span.status == "failed" and trace.failure:
                told = f"{told}: {one_line(trace.failure.message[:200])}"
            lines.append(f"  {label} {told or 'no such pass here'}")
        if self.same_result:
            lines.append("They end with the same IR all the same.")
        return "\n".join(lines)


class _Side:
    def __init__(self, trace: Trace) -> None:
        root = next((span for span in trace if span.status != "skipped"), None)
        if root is None:
            reason = f": {trace.failure.message}" if trace.failure else ""
            raise InvalidInput(f"a run has no passes to compare{reason}")
        self.history = trace._history
        self.steps = self.history.steps()
        self.failed = trace.failure is not None or root.status == "failed"
        done = [span for span in self.steps if span.status == "ok"]
        self.start: Edge = (root, BEFORE)
        self.end: Edge = (done[-1], AFTER) if done else self.start
        self.changes = [(span, AFTER) for span in done if span.changed]
        self.listings = self.history.take([self.start, *self.changes, self.end], pb.FORM_LISTING)
        self.now = self.listings[self.start]

    def advance(self, span: Span | None) -> None:
        if span is not None:
            self.now = self.listings.get((span, AFTER), self.now)


def compare(first: Trace, second: Trace) -> Comparison:
    left, right = _Side(first), _Side(second)
    traces = (first, second)
    ends_differ = _differ(left.listings[left.end], right.listings[right.end])
    same_result = not (ends_differ or left.failed or right.failed)
    pairs = list(_aligned(left.steps, right.steps))
    for pair in ((None, None), *pairs):
        left.advance(pair[0])
        right.advance(pair[1])
        failures = {span.name if span and span.status == "failed" else None for span in pair}
        if len(failures) > 1:
            return Comparison(False, False, traces, *pair)
        if _differ(left.now, right.now):
            return Comparison(False, same_result, traces, *pair, _diff(left.now, right.now))
    if unprinted := _unprinted_parting(left, right, pairs):
        remark = "The IR reads the same. What differs is not printed, such as a constant's data.\n"
        return Comparison(False, False, traces, *unprinted, remark)
    return Comparison(True, same_result, traces)


def _aligned(left: list[Span], right: list[Span]) -> Iterator[_Pair]:
    names = ([span.name for span in steps] for steps in (left, right))
    matcher = difflib.SequenceMatcher(None, next(names), next(names), autojunk=False)
    for _, left_start, left_end, right_start, right_end in matcher.get_opcodes():
        yield from itertools.zip_longest(left[left_start:left_end], right[right_start:right_end])


def _unprinted_parting(left: _Side, right: _Side, pairs: list[_Pair]) -> _Pair | None:
    """Find a pass that got the same saved module in both runs, and made two different ones."""

    def saved(side: _Side, edges: list[Edge]) -> dict[Edge, pb.Module]:
        taken = side.history.take(edges, pb.FORM_FILE)
        return {edge: source.manifest for edge, source in taken.items()}

    if saved(left, [left.end])[left.end] == saved(right, [right.end])[right.end]:
        return None
    ran = [(a, b) for a, b in pairs if a and b and a.status == b.status == "ok"]
    changed = [(a, b) for a, b in ran if a.changed or b.changed]
    ours = saved(left, [(a, edge) for a, _ in changed for edge in (BEFORE, AFTER)])
    theirs = saved(right, [(b, edge) for _, b in changed for edge in (BEFORE, AFTER)])
    for a, b in changed:
        if ours[a, BEFORE] == theirs[b, BEFORE] and ours[a, AFTER] != theirs[b, AFTER]:
            return a, b
    return None


def _differ(left: Source, right: Source) -> bool:
    return bool(changes_between(left.manifest, right.manifest))


def _diff(left: Source, right: Source) -> str:
    changes = changes_between(left.manifest, right.manifest)
    contents = contents_from([left, right], digests_in(changes))
    return unified_diff(changes, contents, ("first", "second"))
