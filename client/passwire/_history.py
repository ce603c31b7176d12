"""The modules along a trace, whether its passes ran here or on a server, fetched in bulk."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from passwire._errors import Error, error_from
from passwire._sections import LocalPass, RemotePasses, Section
from passwire._sources import Source
from passwire_protos import blobs, manifests, pb
from passwire_protos.blobs import Contents
from passwire_protos.faults import Fault
from passwire_protos.spans import Span
from passwire_report.changes import (
    AFTER,
    BEFORE,
    Edge,
    changes_between,
    digests_in,
    parts_by_name,
    unified_diff,
)
from passwire_report.timeline import Timed, lay_out, roots_of

if TYPE_CHECKING:
    from passwire._local_snapshots import LocalSnapshots
    from passwire_report.page import Page


class History:
    def __init__(self, section_of: Mapping[Span, Section]) -> None:
        self._section_of = section_of

    def take(
        self, edges: Collection[Edge], form: pb.Form, errors: list[Error] | None = None
    ) -> dict[Edge, Source]:
        """Repeats each remote run once. Given `errors`, it notes those and gives what it can."""
        found: dict[Edge, Source] = {}
        remote: dict[RemotePasses, dict[Edge, int]] = {}
        for span, edge in edges:
            section = self._section_of[span]
            if isinstance(section, LocalPass):
                found[span, edge] = self._local.source(section.modules[edge], form)
            else:
                remote.setdefault(section, {})[span, edge] = span.moments[edge]
        for section, moments in remote.items():
            snapshots = section.run.snapshots
            try:
                if not errors:
                    snapshots.take(moments.values(), form)
            except Error as error:
                if errors is None:
                    raise
                errors.append(error)
            known = (each for each in moments.items() if snapshots.has(each[1], form))
            found |= {edge: snapshots.source(moment, form) for edge, moment in known}
        return found

    def module_at(self, edge: Edge) -> Any:
        """As `Trace.after` gives it, but with no reading ahead."""
        span, side = edge
        section = self._section_of[span]
        if isinstance(section, RemotePasses):
            section.run.snapshots.take([span.moments[side]], section.form)
        return section.module_at(span, side)

    def file_at(self, edge: Edge, form: pb.Form) -> bytes:
        source = self.take([edge], form)[edge]
        contents = contents_from([source], manifests.module_digests(source.manifest))
        return blobs.join(source.manifest.parts[0], contents)

    def diffs(self, spans: Sequence[Span]) -> dict[Span, str]:
        edges = [(span, edge) for span in spans for edge in (BEFORE, AFTER)]
        taken = self.take(edges, pb.FORM_LISTING)
        changes = {
            span: changes_between(taken[span, BEFORE].manifest, taken[span, AFTER].manifest)
            for span in spans
        }
        digests = digests_in(change for found in changes.values() for change in found)
        contents = contents_from(taken.values(), digests)
        return {
            span: unified_diff(found, contents, (f"before {span.name}", f"after {span.name}"))
            for span, found in changes.items()
        }

    def render(self, page: "Page") -> str:
        """A page is worth having even when the server can no longer give its IR."""
        errors: list[Error] = []
        taken = self.take(page.excerpts.edges, pb.FORM_LISTING, errors)
        digests = page.excerpts.choose({edge: each.manifest for edge, each in taken.items()})
        try:
            contents = contents_from(taken.values(), digests)
        except Error as error:
            contents = {}
            errors.append(error)
        page.notes += [f"Some IR could not be fetched: {error}" for error in errors[:1]]
        return page.render(contents)

    def steps(self) -> list[Span]:
        """The passes that the module went through, in order of their ends.

        A pass that runs others gives way to them, and stays only if it did more afterwards. One
        that runs passes on a module of its own making, as constant folding does, is a single step.
        """
        roots = roots_of(lay_out(self._section_of))
        opened: dict[Timed, bool] = {}
        level = roots
        while level := [timed for timed in level if timed.children]:
            opened |= self._open(level)
            level = [child for timed in level if timed in opened for child in timed.children]

        def flatten(timed: Timed) -> list[Span]:
            if timed not in opened:
                return [timed.span]
            inner = [span for child in timed.children for span in flatten(child)]
            return [*inner, timed.span] if opened[timed] else inner

        return [span for root in roots for span in flatten(root)]

    def _open(self, holders: list[Timed]) -> dict[Timed, bool]:
        """Those that pass their module on, and whether each is a step of its own as well."""
        opened: dict[Timed, bool] = {}
        probes: dict[Timed, list[Edge]] = {}
        for timed in holders:
            span = timed.span
            ran = [child.span for child in timed.children if child.span.status in ("ok", "failed")]
            if not ran:
                opened[timed] = span.changed or span.status == "failed"
                continue
            probes[timed] = [(span, BEFORE), (ran[0], BEFORE)]
            if span.status == ran[-1].status == "ok":
                probes[timed] += [(span, AFTER), (ran[-1], AFTER)]
        taken = self.take([edge for edges in probes.values() for edge in edges], pb.FORM_LISTING)
        for timed, edges in probes.items():
            given, passed_on, *ends = (taken[edge].manifest for edge in edges)
            names = parts_by_name(given).keys()
            if given == passed_on or names & {n for p in passed_on.parts for n in p.functions}:
                blames_child = timed.span.status == timed.children[-1].span.status == "failed"
                opened[timed] = bool(changes_between(*ends)) if ends else not blames_child
        return opened

    @functools.cached_property
    def _local(self) -> "LocalSnapshots":
        from passwire._local_snapshots import LocalSnapshots

        return LocalSnapshots()


def contents_from(sources: Iterable[Source], digests: Iterable[bytes]) -> Contents:
    """Read each digest once, from the first source that has it."""
    wanted = set(digests)
    contents: Contents = {}
    for source in sources:
        if here := [each for each in manifests.module_digests(source.manifest) if each in wanted]:
            try:
                contents.update((blob.digest, blobs.unpack(blob)) for blob in source.blobs(here))
            except Fault as fault:
                raise error_from(fault.failure) from None
            wanted.difference_update(here)
    return contents
