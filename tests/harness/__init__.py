"""Real Redis, beat and worker processes, for the tests, the benchmarks and the chaos run.

Nothing imported here needs pytest; `tests.harness.nodes` adds the pytest-celery layer.
"""

from .celery_processes import Beat, Worker
from .mariadb_server import MariaDBServer
from .ports import free_port
from .postgres_server import PostgresServer
from .process import Process, clean_environment
from .project import Project
from .rabbitmq_server import RabbitMQServer
from .redis_server import RedisServer
from .waiting import wait_until

NEVER = "2199-01-01T00:00Z"  # A time that keeps a routine's own slots out of a test.

__all__ = [
    "NEVER",
    "Beat",
    "MariaDBServer",
    "PostgresServer",
    "Process",
    "Project",
    "RabbitMQServer",
    "RedisServer",
    "Worker",
    "clean_environment",
    "free_port",
    "wait_until",
]
