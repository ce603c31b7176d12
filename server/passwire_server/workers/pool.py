"""One engine's warm workers."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

from passwire_protos import pb
from passwire_protos.faults import Code, Fault
from passwire_server.settings import Settings
from passwire_server.workers.environments import EngineKind
from passwire_server.workers.executor import JobLink
from passwire_server.workers.worker import Worker
from passwire_server.workers.zygote import Zygote

log = logging.getLogger(__name__)


class Pool:
    """It forks as many workers as it is asked for at once. The gate in front bounds that."""

    def __init__(self, kind: EngineKind, settings: Settings) -> None:
        self._kind = kind
        self._settings = settings
        self._zygote: Zygote | None = None
        self._starting: asyncio.Task[Zygote] | None = None
        self._idle: list[Worker] = []
        self._count = 0
        self._chores: set[asyncio.Task[Any]] = set()
        self._closed = False
        self._problem = ""

    def describe(self) -> pb.EngineInfo:
        installed = self._kind.interpreter(self._settings.data_dir) is not None
        return pb.EngineInfo(
            name=self._kind.name,
            installed=installed,
            started=self._zygote is not None,
            versions=self._zygote.catalog.versions if self._zygote else {},
            problem=self._problem if installed else f"not installed. {self._kind.fix}",
        )

    async def catalog(self) -> pb.Catalog:
        """Starts the engine on first use."""
        return (self._zygote or await self._live_zygote()).catalog

    async def execute(self, job: pb.Job, link: JobLink) -> pb.Outcome:
        worker = await self._take()
        reusable = False
        try:
            outcome = await worker.execute(job, link)
            # Decided from the catalog: a worker that ran a client's code could say anything.
            reusable = not (outcome.worn or job.runs_client_code)
            return outcome
        finally:
            if reusable and len(self._idle) < self._settings.workers:
                self._idle.append(worker)
            else:
                self._retire(worker)

    async def close(self) -> None:
        self._closed = True
        while self._idle:
            self._retire(self._idle.pop())
        while self._chores:
            await asyncio.wait(self._chores)
        if self._zygote:
            await asyncio.to_thread(self._zygote.close)

    async def _live_zygote(self) -> Zygote:
        if self._zygote and self._zygote.alive:
            return self._zygote
        if self._starting is None or self._starting.done():
            self._starting = self._in_background(self._start())
        return await asyncio.shield(self._starting)

    async def _start(self) -> Zygote:
        if self._zygote:
            await asyncio.to_thread(self._zygote.close)
        try:
            self._zygote = await asyncio.to_thread(Zygote, self._kind, self._settings)
        except Fault as fault:
            self._problem = str(fault)
            raise
        self._problem = ""
        if reason := self._zygote.catalog.unconfined:
            log.warning("%s workers are not confined: %s", self._kind.name, reason)
        self._in_background(self._top_up())
        return self._zygote

    async def _take(self) -> Worker:
        while True:
            if not self._idle:
                # Shielded, so that a cancelled job can't lose track of a process.
                await asyncio.shield(self._in_background(self._add_worker()))
            elif (worker := self._idle.pop()).alive:
                return worker
            else:
                self._retire(worker)

    async def _add_worker(self) -> None:
        if self._closed:
            raise Fault(Code.UNAVAILABLE, "the server is stopping", retry_after_seconds=1)
        self._count += 1
        try:
            zygote = await self._live_zygote()
            self._idle.append(await Worker.fork(zygote, self._settings.max_event_bytes))
        except BaseException as error:
            self._count -= 1
            if not isinstance(error, OSError):
                raise
            message = f"the server could not start a worker: {error}"
            raise Fault(Code.UNAVAILABLE, message, retry_after_seconds=0.5) from None

    async def _top_up(self) -> None:
        while self._count < self._settings.workers and not self._closed:
            await self._add_worker()

    def _retire(self, worker: Worker) -> None:
        async def replace() -> None:
            await worker.retire()
            await self._top_up()

        self._count -= 1
        self._in_background(replace())

    def _in_background(self, chore: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        task = asyncio.create_task(chore)
        self._chores.add(task)
        task.add_done_callback(self._finish_chore)
        return task

    def _finish_chore(self, task: "asyncio.Task[Any]") -> None:
        self._chores.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, Fault):
            log.error("tending the %s workers failed", self._kind.name, exc_info=error)
