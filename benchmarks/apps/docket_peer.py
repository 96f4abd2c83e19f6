"""docket, which keeps a record of each job in Redis."""

import asyncio
import time

from docket import Docket, Worker

from . import tally


async def work(number):
    await tally.async_work()


def _timed(action):
    async def run():
        async with Docket(name="bench", url=f"{tally.URL}/0?max_connections=1000") as docket:
            docket.register(work)
            began = time.perf_counter()
            await action(docket)
            return time.perf_counter() - began

    return asyncio.run(run())


def send_singly(count):
    async def add(docket):
        for number in range(count):
            await docket.add(work)(number)

    return _timed(add)


def send(count):
    return _timed(lambda docket: docket.add_many(docket.call(work)(number) for number in range(count)))


def serve():
    async def run(docket):
        async with Worker(docket, concurrency=100) as worker:
            await worker.run_forever()

    _timed(run)
