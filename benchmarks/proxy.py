"""A proxy on loopback that adds a round trip: `python -m benchmarks.proxy PORT TARGET_PORT SECONDS`."""

import asyncio
import sys
from contextlib import suppress


async def relay(reader, writer, delay):
    loop = asyncio.get_running_loop()
    with suppress(ConnectionError):
        while data := await reader.read(1 << 20):
            loop.call_later(delay, writer.write, data)
    loop.call_later(delay, writer.close)


async def serve(port, target, round_trip):
    async def connect(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(
            relay(from_client, to_server, round_trip / 2), relay(from_server, to_client, round_trip / 2)
        )

    server = await asyncio.start_server(connect, "127.0.0.1", port)
    print("the proxy is ready")
    await server.serve_forever()


asyncio.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
