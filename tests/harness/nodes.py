"""The harness's processes as pytest-celery nodes, which by default stand on Docker containers."""

from pytest_celery import CeleryTestWorker, RedisTestBroker

from .celery_processes import Worker
from .project import Project
from .redis_server import RedisServer


class LocalContainer:
    """What a node asks of its container, beyond what `Process` answers itself."""

    def __init__(self, process):
        self._process = process
        self.name = process.label

    @property
    def celeryconfig(self):
        return {"url": self._process.url, "host_url": self._process.url}

    def ready(self):
        return self._process.wait_ready().running

    def teardown(self):
        self._process.kill()


class BrokerNode(RedisServer, RedisTestBroker):
    __hash__ = object.__hash__

    def __init__(self, *args, **options):
        RedisServer.__init__(self, *args, **options)
        RedisTestBroker.__init__(self, LocalContainer(self))


class WorkerNode(Worker, CeleryTestWorker):
    __hash__ = object.__hash__

    def __init__(self, *args, **options):
        Worker.__init__(self, *args, **options)
        CeleryTestWorker.__init__(self, LocalContainer(self), app=None)

    def hostname(self):
        return self.node_name


class NodeProject(Project):
    worker_class = WorkerNode
