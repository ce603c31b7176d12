"""A loopback proxy in front of a server, which counts what crosses it and can delay it."""

import asyncio
import contextlib
import threading
from dataclasses import dataclass

import passwire


@dataclass
class Counts:
    sent: int = 0
    received: int = 0


class Link:
    def __init__(self, server, transport, round_trip_seconds=0.0):
        self._token = server.token
        self._port = int(server.urls[transport].rpartition(":")[2])
        self._delay = round_trip_seconds / 2
        self._counts = Counts()
        self._loop = asyncio.new_event_loop()
        self._listener = self._loop.run_until_complete(
            asyncio.start_server(self._serve, "127.0.0.1", 0)
        )
        self.url = f"{transport}://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def connect(self):
        return passwire.connect(self.url, self._token)

    def take_counts(self):
        """The bytes from and to the client since the last call."""
        counts, self._counts = self._counts, Counts()
        return counts

    async def _close(self):
        self._listener.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _serve(self, client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._port)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(
                self._pump(client_reader, server_writer, "sent"),
                self._pump(server_reader, client_writer, "received"),
            )

    async def _pump(self, reader, writer, direction):
        in_flight = asyncio.Queue()

        async def take():
            with contextlib.suppress(ConnectionError):
                while data := await reader.read(1 << 20):
                    setattr(self._counts, direction, getattr(self._counts, direction) + len(data))
                    in_flight.put_nowait((self._loop.time() + self._delay, data))
            in_flight.put_nowait(None)

        async def give():
            with contextlib.closing(writer):
                while item := await in_flight.get():
                    await asyncio.sleep(item[0] - self._loop.time())
                    writer.write(item[1])

        await asyncio.gather(take(), give())
