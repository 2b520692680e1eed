"""The other end of a WebSocket, by the library `websockets`: PORT to serve, or URL TOKEN MESSAGE... to send.

`/sink` adds each message to the file `ledger`. `/ack` also greets, and replies. `/feed` waits for a subscription, and
then sends the files of the folder `feed`, removing each. A client prints each answer, and how the connection ended.
"""

import asyncio
import sys
from pathlib import Path

from websockets.asyncio.client import connect
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed, InvalidStatus


def record(message: str | bytes) -> None:
    with Path("ledger").open("a") as ledger:
        print(message if isinstance(message, str) else f"binary {message.hex()}", file=ledger)


async def feed(socket: ServerConnection) -> None:
    assert await socket.recv() == "orders"
    while socket.close_code is None:
        for path in sorted(Path("feed").glob("*")):
            await socket.send(path.read_bytes(), text=path.suffix != ".bin")
            path.unlink()
        await asyncio.sleep(0.02)


async def handle(socket: ServerConnection) -> None:
    assert socket.request and socket.request.headers["x-key"] == "made-up"
    if socket.request.path == "/feed":
        return await feed(socket)
    if socket.request.path == "/ack":
        await socket.send("OK, hello")
    async for message in socket:
        record(message)
        if socket.request.path == "/ack":
            await asyncio.sleep(1.5 if message == "slow" else 0)
            await socket.send("NO such buyer" if message == "bad" else "OK")


async def listen(port: int) -> None:
    async with serve(handle, "127.0.0.1", port) as server:
        await server.serve_forever()


async def send(url: str, token: str, messages: list[str]) -> None:
    try:
        headers = {"authorization": f"Bearer {token}"} if token else {}
        async with connect(url, additional_headers=headers, proxy=None) as socket:
            for message in messages:
                if message == "-":
                    await asyncio.to_thread(input)
                else:
                    await socket.send(message)
                    print(await socket.recv(), flush=True)
    except InvalidStatus as refusal:
        print("refused", refusal.response.status_code)
    except ConnectionClosed as end:
        print("closed", end.rcvd and end.rcvd.code)


asyncio.run(listen(int(sys.argv[1])) if len(sys.argv) == 2 else send(sys.argv[1], sys.argv[2], sys.argv[3:]))
