"""One run on a server: delivering its events, and afterwards its result and snapshots."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Protocol

from passwire._connection import Connection
from passwire._errors import Unavailable, error_from
from passwire._exchange import Exchange
from passwire._sources import RemoteSource, Source
from passwire_protos import pb

# A reader of one or two moments pays for those. A third look means that it wants them all.
_SINGLE_SNAPSHOTS = 2


class Observer(Protocol):
    @property
    def steers(self) -> bool: ...
    def started(self, event: pb.PassStarted, moment: int) -> bool: ...
    def finished(self, event: pb.PassFinished, moment: int) -> None: ...


class RemoteRun:
    def __init__(self, connection: Connection, request: pb.RunRequest, source: Source) -> None:
        self.on_event: Callable[[pb.Event], None] | None = None
        self.connection = connection
        self.request = request
        self.source = source
        self.responses: list[pb.RunResponse] = []
        self._exchange: Exchange | None = None
        self._moment = 0
        self._events_seen = 0
        self._snapshots: dict[tuple[int, int], pb.Module] = {}
        self._replays: dict[int, tuple[int, Iterator[pb.RunResponse]]] = {}
        self._looks: Counter[int] = Counter()
        self._lock = threading.RLock()

    def execute(
        self,
        observer: Observer | None = None,
        on_response: Callable[[pb.RunResponse], None] | None = None,
    ) -> pb.RunResponse:
        """Return the last response, which has the result."""
        exchange = self._exchange = Exchange(self.connection, self.request, self.source)
        if observer and observer.steers:
            exchange.steer_from(0, 0)
        last = pb.RunResponse()
        try:
            with closing(exchange.responses()) as responses:
                for last in responses:
                    self._keep_snapshots(last, self.source.manifest.form)
                    self.responses.append(last)
                    if self._deliver(last, observer, exchange) and on_response:
                        on_response(last)
        finally:
            self._exchange = None
        return _with_result(last)

    def fetch_quietly(self) -> RemoteSource:
        """Run for the result alone, with no events delivered."""
        *_, last = self._repeat()
        return self.result_of(_with_result(last))

    def result_of(self, last: pb.RunResponse) -> RemoteSource:
        return RemoteSource(self.connection, last.result, last.blobs, self.fetch_quietly)

    def snapshot(self, moment: int, form: pb.Form | None = None) -> RemoteSource:
        """The module at a moment, by default in the input's form."""
        form = form or self.source.manifest.form

        def take_again() -> RemoteSource:
            del self._snapshots[form, moment]
            self._replays.pop(form, None)
            return self.snapshot(moment, form)

        with self._lock:
            if (form, moment) not in self._snapshots:
                self._take_snapshot(moment, form)
            return RemoteSource(self.connection, self._snapshots[form, moment], (), take_again)

    def expect_all_snapshots(self, form: pb.Form) -> None:
        self._looks[form] = _SINGLE_SNAPSHOTS

    def _deliver(
        self, response: pb.RunResponse, observer: Observer | None, exchange: Exchange
    ) -> bool:
        """Return false if the run starts over, and the rest of this response is void."""
        for index, event in enumerate(response.events):
            self._events_seen += 1
            kind = event.WhichOneof("kind")
            if self.on_event:
                self.on_event(event)
            if kind == "output":
                stream = sys.stderr if event.output.stderr else sys.stdout
                print(event.output.text, end="", file=stream, flush=True)
            elif observer and kind in ("started", "finished"):
                try:
                    self._observe(event, observer, exchange)
                except BaseException:
                    del response.events[index + (kind == "started") :]
                    raise
                # A hook has put in an instrument that wants to be asked.
                if observer.steers and not exchange.steered:
                    del response.events[index + 1 :]
                    exchange.steer_from(self._moment, self._events_seen)
                    return False
        return True

    def _observe(self, event: pb.Event, observer: Observer, exchange: Exchange) -> None:
        moment = self._moment
        self._moment += 1
        proceed = True
        if event.HasField("started"):
            proceed = observer.started(event.started, moment)
        elif event.finished.vetoed:
            return
        else:
            observer.finished(event.finished, moment)
        if exchange.steered:
            exchange.reply(moment, proceed)

    def _keep_snapshots(self, response: pb.RunResponse, form: int) -> None:
        for snapshot in response.snapshots:
            self._snapshots[form, snapshot.moment] = snapshot.module

    def _take_snapshot(self, moment: int, form: pb.Form) -> None:
        exchange = self._exchange
        is_now = form == self.source.manifest.form and moment == self._moment - 1
        if exchange and is_now and (module := exchange.show(moment)) is not None:
            self._snapshots[form, moment] = module
            return
        first, replay = self._replays.get(form, (moment + 1, iter(())))
        self._looks[form] += 1
        # While a steered run is live, its later vetoes are not known yet.
        to_the_end = self._looks[form] > _SINGLE_SNAPSHOTS and not (exchange and exchange.steered)
        if first > moment or not to_the_end:
            wanted = pb.SnapshotRequest(form=form)
            if to_the_end:
                wanted.from_moment = moment
            else:
                wanted.moments.append(moment)
            replay = self._repeat(wanted)
            if to_the_end:
                self._replays[form] = (moment, replay)
        for response in replay:
            self._keep_snapshots(response, form)
            if to_the_end and (form, moment) in self._snapshots:
                return
            if response.HasField("failure") and (form, moment) not in self._snapshots:
                raise error_from(response.failure)
        if (form, moment) not in self._snapshots:
            raise Unavailable("the run took another course when repeated, so that module is lost")

    def _repeat(self, snapshots: pb.SnapshotRequest | None = None) -> Iterator[pb.RunResponse]:
        request = pb.RunRequest(snapshots=snapshots)
        request.MergeFrom(self.request)
        return Exchange(self.connection, request, self.source).responses()


def _with_result(last: pb.RunResponse) -> pb.RunResponse:
    if last.HasField("failure"):
        raise error_from(last.failure)
    if not last.HasField("result"):
        raise Unavailable("the server's answer ended before the result")
    return last
