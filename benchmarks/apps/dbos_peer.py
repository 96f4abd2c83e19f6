"""DBOS, which keeps a record of each workflow in PostgreSQL."""

import os
import threading
import time

from dbos import DBOS, DBOSClient

from . import tally

URL = os.environ["BENCHMARK_POSTGRES"]


@DBOS.workflow(name="work")
async def work(number):
    await tally.async_work()


def _launch():
    settings = {"name": "bench", "system_database_url": URL, "application_version": "1", "log_level": "ERROR"}
    DBOS(config={**settings, "executor_id": str(os.getpid())})
    DBOS.launch()


def prepare():
    _launch()
    DBOS.register_queue("work", worker_concurrency=100, polling_interval_sec=0.01)
    DBOS.destroy()


def send(count):
    client, began = DBOSClient(system_database_url=URL, application_name="bench"), time.perf_counter()
    for number in range(count):
        client.enqueue({"workflow_name": "work", "queue_name": "work"}, number)
    return time.perf_counter() - began


send_singly = send


def serve():
    _launch()
    threading.Event().wait()
