"""The service core. Each RPC is one method here, whichever front it came through."""

import asyncio
import dataclasses
import json
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from importlib import metadata
from typing import Any

from cachetools import LRUCache

from passwire_protos import manifests, pb
from passwire_protos.faults import Code, Fault
from passwire_server.access import Caller
from passwire_server.assembly import make_executor, make_store
from passwire_server.runs import run
from passwire_server.runs.misses import explain_misses
from passwire_server.runs.outbox import Outbox
from passwire_server.runs.planner import Planner
from passwire_server.runs.recent import RecentRuns
from passwire_server.runs.requests import bare, check_request
from passwire_server.runs.task import TargetFacts, Task
from passwire_server.settings import Settings
from passwire_server.store.shelf import BlobSpace, Shelf
from passwire_server.workers.environments import engine_named
from passwire_server.workers.executor import JobLink
from passwire_server.workers.local import LocalExecutor

_QUERY_SECONDS = 60


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._store = make_store(settings)
        self._local = LocalExecutor(settings)
        self._executor = make_executor(settings, self._local)
        self.recent = RecentRuns()
        self._planners: dict[str, Planner] = {}
        self._targets: LRUCache[tuple[str, str], TargetFacts] = LRUCache(256)
        self._lookups: Counter[tuple[str, bool]] = Counter()

    async def close(self) -> None:
        await self._executor.close()
        await self._store.close()

    async def run(
        self,
        caller: Caller,
        request: pb.RunRequest,
        replies: Callable[[], Awaitable["pb.Reply"]] | None = None,
    ) -> AsyncGenerator[pb.RunResponse, None]:
        task = await self._admit(caller, request)
        outbox = Outbox()
        if replies is not None:

            async def ask() -> pb.Reply:
                await task.blobs.persist()
                outbox.publish(pb.RunResponse(waiting=True))
                try:
                    return await asyncio.wait_for(replies(), self.settings.max_stall_seconds)
                except TimeoutError:
                    message = "the client did not reply within max_stall_seconds"
                    raise Fault(Code.STALLED, message) from None

            task = dataclasses.replace(task, ask=ask)
        remember = self.recent.watch(task)
        seconds = request.timeout_seconds or self.settings.max_seconds
        async with aclosing(run.responses(task, outbox, seconds)) as responses:
            async for response in responses:
                remember(response)
                if task.uses_cache and response.HasField("result"):
                    self._lookups[caller.tenant, response.cached] += 1
                yield response

    async def steer(
        self, caller: Caller, requests: AsyncIterator[pb.SteerRequest]
    ) -> AsyncGenerator[pb.RunResponse, None]:
        async def next_message(kind: str) -> pb.SteerRequest:
            message = await anext(requests, None)
            if message is None or message.WhichOneof("kind") != kind:
                raise Fault(Code.INVALID_REQUEST, f"the next Steer message must be a {kind}")
            return message

        async def next_reply() -> pb.Reply:
            return (await next_message("reply")).reply

        request = (await next_message("run")).run
        async with aclosing(self.run(caller, request, next_reply)) as responses:
            async for response in responses:
                yield response

    async def upload(self, caller: Caller, requests: AsyncIterator[pb.Blobs]) -> pb.UploadResponse:
        blobs = BlobSpace(self._shelf(caller))
        size, limit = 0, self.settings.max_upload_bytes
        async for request in requests:
            if (size := size + request.ByteSize()) > limit:
                raise Fault(Code.TOO_LARGE, f"the upload is larger than max_upload_bytes ({limit})")
            await blobs.accept(request.blobs)
        return pb.UploadResponse()

    async def fetch(
        self, caller: Caller, request: pb.FetchRequest
    ) -> AsyncGenerator[pb.Blobs, None]:
        async for batch in BlobSpace(self._shelf(caller)).available(request.digests):
            yield pb.Blobs(blobs=batch)

    async def get_catalog(self, caller: Caller, request: pb.CatalogRequest) -> pb.Catalog:
        return (await self.planner(request.engine)).catalog

    async def get_server_info(self, caller: Caller, request: pb.ServerInfoRequest) -> pb.ServerInfo:
        return pb.ServerInfo(
            version=metadata.version("passwire"),
            engines=[pool.describe() for pool in self._local.pools.values()],
            limits=self.settings.published_limits(),
            workers=self._executor.capacity,
        )

    async def query(self, caller: Caller, request: pb.QueryRequest) -> pb.QueryResponse:
        link = JobLink(caller.name, BlobSpace(self._shelf(caller)), publish=lambda _: None)
        engine = engine_named(request.engine).name
        try:
            async with asyncio.timeout(_QUERY_SECONDS):
                outcome = await self._local.execute(engine, pb.Job(query=request), link)
        except TimeoutError:
            message = f"no worker answered within {_QUERY_SECONDS} s"
            raise Fault(Code.BUSY, message, retry_after_seconds=1) from None
        return pb.QueryResponse(answer=outcome.answer)

    async def cache(self, caller: Caller, request: pb.CacheRequest) -> pb.CacheReport:
        shelf = self._shelf(caller)
        if request.clear:
            await shelf.clear()
        entries, size = await shelf.measure()
        return pb.CacheReport(
            entries=entries,
            bytes=size,
            max_bytes=self.settings.max_store_bytes,
            hits=self._lookups[caller.tenant, True],
            misses=self._lookups[caller.tenant, False],
            explained=await explain_misses(shelf, request.explain) if request.explain else (),
        )

    async def planner(self, engine: str) -> Planner:
        """Starts the engine on first use."""
        catalog = await self._local.pools[engine_named(engine).name].catalog()
        planner = self._planners.get(catalog.engine)
        if planner is None or planner.catalog is not catalog:
            planner = self._planners[catalog.engine] = Planner(catalog, self.settings)
        return planner

    def _shelf(self, caller: Caller) -> Shelf:
        return Shelf(self._store, caller.tenant)

    async def _admit(self, caller: Caller, request: pb.RunRequest) -> Task:
        check_request(request, self.settings)
        planner = await self.planner(request.engine)
        compiles = request.result_form in manifests.COMPILED_FORMS
        plan = (
            planner.compile_plan() if compiles else planner.plan(request.pipeline, request.direct)
        )
        planner.check_context(request.context, request.direct)
        target = await self._resolve_target(caller, planner.catalog, request.target)
        shelf = self._shelf(caller)
        watched = plan.traceable or request.HasField("snapshots")
        blobs = BlobSpace(shelf, keep=watched or not request.no_cache)
        await blobs.accept(request.blobs)
        module = pb.Module()
        module.CopyFrom(request.module)
        return Task(
            bare(request, target),
            module,
            plan,
            planner.catalog,
            target,
            caller,
            shelf,
            blobs,
            self._executor,
        )

    async def _resolve_target(self, caller: Caller, catalog: pb.Catalog, text: str) -> TargetFacts:
        if not text:
            return TargetFacts()
        if (facts := self._targets.get((catalog.fingerprint, text))) is None:
            arguments = json.dumps({"target": text})
            query = pb.QueryRequest(engine=catalog.engine, name="target", arguments=arguments)
            answer: dict[str, Any] = json.loads((await self.query(caller, query)).answer)
            facts = self._targets[catalog.fingerprint, text] = TargetFacts(**answer)
        return facts
