"""The server's handle on one worker process."""

import asyncio
import fcntl
import os
import signal
import socket
import tempfile
from contextlib import suppress
from typing import IO

from google.protobuf.message import DecodeError

from passwire_protos import manifests, pb
from passwire_protos.faults import Code, Fault
from passwire_protos.framing import Deframer, frame
from passwire_server.workers.executor import JobLink
from passwire_server.workers.zygote import Zygote, describe_exit

_JOURNAL_POLL_SECONDS = 0.05
_LAST_OUTPUT_BYTES = 64 << 10


class WorkerDied(Fault):
    def __init__(self, exit_code: int) -> None:
        super().__init__(Code.CRASHED, f"the worker crashed ({describe_exit(exit_code)})")
        self.killed_from_outside = -exit_code in (signal.SIGKILL, signal.SIGTERM)


def _append_only_file() -> IO[bytes]:
    """After it is emptied, writing starts at the beginning again."""
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
    return file


class Worker:
    def __init__(
        self,
        zygote: Zygote,
        pid: int,
        streams: tuple[asyncio.StreamReader, asyncio.StreamWriter],
        files: list[IO[bytes]],
        max_event_bytes: int,
    ) -> None:
        self._zygote = zygote
        self._pid = pid
        self._reader, self._writer = streams
        self._files = files
        self._journal, self._stdout, self._stderr = (file.fileno() for file in files)
        self._max_event_bytes = max_event_bytes
        self._frames = Deframer()
        self._journal_read = 0
        self._poll: asyncio.TimerHandle | None = None
        self._reaped: asyncio.Future[int] | None = None

    @classmethod
    async def fork(cls, zygote: Zygote, max_event_bytes: int) -> "Worker":
        ours, theirs = socket.socketpair()
        files = [_append_only_file() for _ in range(3)]
        with theirs:
            fds = [theirs.fileno(), *(file.fileno() for file in files)]
            pid = await asyncio.to_thread(zygote.fork, fds)
        streams = await asyncio.open_unix_connection(sock=ours, limit=1 << 20)
        return cls(zygote, pid, streams, files, max_event_bytes)

    @property
    def alive(self) -> bool:
        return not (self._reader.at_eof() or self._writer.is_closing())

    async def execute(self, job: pb.Job, link: JobLink) -> pb.Outcome:
        """After any exception, the worker must be retired."""
        self._poll_journal(link, first=True)
        try:
            await self._send_job(job, link)
            outcome = await self._converse(link)
        except (ConnectionError, DecodeError):
            exit_code = await asyncio.shield(self.kill())
            self._check_event_bytes()
            self._publish_last_words(link)
            raise WorkerDied(exit_code) from None
        except asyncio.CancelledError:
            with suppress(Fault):
                self._publish_last_words(link)
            raise
        finally:
            if self._poll:
                self._poll.cancel()
        os.ftruncate(self._journal, 0)
        self._journal_read = 0
        return outcome

    def kill(self) -> "asyncio.Future[int]":
        if self._reaped is None:
            loop = asyncio.get_running_loop()
            self._reaped = loop.run_in_executor(None, self._zygote.reap, self._pid)
        return self._reaped

    async def retire(self) -> None:
        await self.kill()
        self._writer.close()
        for file in self._files:
            file.close()

    async def _send_job(self, job: pb.Job, link: JobLink) -> None:
        message = pb.ToWorker()
        async for batch in link.blobs.read(manifests.module_digests(job.request.module)):
            if message.blobs:
                await self._send(message)
            message = pb.ToWorker(blobs=batch)
        message.job.CopyFrom(job)
        await self._send(message)

    async def _converse(self, link: JobLink) -> pb.Outcome:
        while True:
            message = await self._receive()
            await link.blobs.add(message.blobs)
            self._publish_journal(link)
            if message.snapshots:
                link.publish(pb.RunResponse(snapshots=message.snapshots))
            if message.HasField("outcome"):
                return message.outcome
            if message.waiting and link.ask:
                await self._send(pb.ToWorker(reply=await link.ask()))

    async def _send(self, message: pb.ToWorker) -> None:
        if self._writer.is_closing():
            raise ConnectionError
        self._writer.write(frame(message))
        await self._writer.drain()

    async def _receive(self) -> pb.FromWorker:
        while (body := self._frames.take()) is None:
            if not (data := await self._reader.read(1 << 20)):
                raise ConnectionError
            self._frames.feed(data)
        return pb.FromWorker.FromString(body)

    def _poll_journal(self, link: JobLink, first: bool = False) -> None:
        loop = asyncio.get_running_loop()
        self._poll = loop.call_later(_JOURNAL_POLL_SECONDS, self._poll_journal, link)
        if not first:
            try:
                self._publish_journal(link)
            except Fault:
                self.kill()

    def _check_event_bytes(self) -> int:
        sizes = [os.fstat(fd).st_size for fd in (self._journal, self._stdout, self._stderr)]
        if max(sizes) > self._max_event_bytes:
            limit = f"max_event_bytes ({self._max_event_bytes})"
            raise Fault(Code.TOO_LARGE, f"the job's events and output passed the limit {limit}")
        return sizes[0]

    def _publish_journal(self, link: JobLink) -> None:
        if (unread := self._check_event_bytes() - self._journal_read) <= 0:
            return
        data = os.pread(self._journal, unread, self._journal_read)
        try:
            response = pb.RunResponse.FromString(data)
        except DecodeError:
            return  # The worker is in the middle of a write.
        self._journal_read += len(data)
        link.publish(pb.RunResponse(events=response.events))

    def _publish_last_words(self, link: JobLink) -> None:
        self._publish_journal(link)
        for fd in (self._stdout, self._stderr):
            start = max(0, os.fstat(fd).st_size - _LAST_OUTPUT_BYTES)
            if text := os.pread(fd, _LAST_OUTPUT_BYTES, start).decode(errors="replace"):
                output = pb.Output(text=text, stderr=fd == self._stderr)
                link.publish(pb.RunResponse(events=[pb.Event(output=output)]))
