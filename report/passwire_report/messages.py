"""Printed text, diagnostics and remarks, as a page shows them."""

from collections.abc import Iterable, Iterator

from passwire_protos import pb
from passwire_report.embedding import size_of

_PAGE_BYTES = 300_000
_LONGEST = 20_000


def clipped(text: str, limit: int = _LONGEST) -> str:
    """Keeps both ends, since a log's last words matter as much as its first."""
    if len(text) <= limit:
        return text
    return (
        f"{text[: limit // 2]}\n[{len(text) - limit:,} characters left out]\n{text[-limit // 2 :]}"
    )


class Messages:
    def __init__(self) -> None:
        self.left_out = 0
        self._room = _PAGE_BYTES

    def fit(self, events: Iterable[pb.Event]) -> list[tuple[str, str]]:
        """Return the kind and the text of those that there is still room for."""
        kept = []
        for event in events:
            if self._room <= 0:
                self.left_out += 1
                continue
            kind, text = _worded(event)
            kept.append((kind, clipped(text.rstrip("\n"))))
            self._room -= size_of(kept[-1])
        return kept


def _worded(event: pb.Event) -> tuple[str, str]:
    if event.HasField("output"):
        return "stderr" if event.output.stderr else "stdout", event.output.text
    if event.HasField("diagnostic"):
        return event.diagnostic.severity, "\n".join(_diagnostic_lines(event.diagnostic))
    remark = event.remark
    subject = " ".join(filter(None, (remark.kind, remark.category, remark.name, remark.function)))
    head = ": ".join(filter(None, (remark.location, subject, remark.message)))
    return "remark", "\n".join(
        [head, *(f"  {each.key} = {each.value}" for each in remark.arguments)]
    )


def _diagnostic_lines(diagnostic: pb.Diagnostic, lead: str = "") -> Iterator[str]:
    yield lead + ": ".join(filter(None, (diagnostic.location, diagnostic.message)))
    for note in diagnostic.notes:
        yield from _diagnostic_lines(note, "note: ")
