"""procrastinate, which keeps a record of each job in PostgreSQL."""

import os
import time

import procrastinate

from . import tally

app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=os.environ["BENCHMARK_POSTGRES"]))


@app.task(name="work")
async def work(number):
    await tally.async_work()


def _timed(action):
    with app.open():
        began = time.perf_counter()
        action()
        return time.perf_counter() - began


def prepare():
    _timed(lambda: app.schema_manager.apply_schema())


def send_singly(count):
    return _timed(lambda: [work.defer(number=number) for number in range(count)])


def send(count):
    return _timed(lambda: work.batch_defer(*({"number": number} for number in range(count))))


def serve():
    app.run_worker(concurrency=100)
