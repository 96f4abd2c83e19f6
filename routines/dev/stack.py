"""The processes that `routines up` runs, in the order that they start."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec

from routines import Routines

from . import private_redis
from .child import Child
from .folder import hold_folder
from .supervisor import Supervisor

WEB_MODULES = ("fastapi", "uvicorn", "jinja2", "prometheus_client")


@dataclass(frozen=True)
class Stack:
    app_name: str
    load_app: Callable[[], Routines]
    say: Callable[[str], None]
    loglevel: str
    concurrency: int | None
    web: bool
    web_port: int | None

    @contextmanager
    def running(self) -> Iterator[Supervisor]:
        with ExitStack() as cleanup:
            lock = cleanup.enter_context(hold_folder(self.app_name))
            socket_path = cleanup.enter_context(private_redis.socket_path())
            rt = self.load_app()  # only now, since the private Redis's URL follows from its socket
            supervisor = cleanup.enter_context(Supervisor(self.say))
            if private_redis.is_used_by(rt.app):
                # Redis shares the lock, so no second server can open its files while it lives.
                command = private_redis.server_command(socket_path)
                supervisor.start(Child("redis", command, self.say, quiet=True, pass_fds=[lock]))
                supervisor.run_until(private_redis.is_ready)
            if not supervisor.stopping:
                _prepare(rt)
                for child in self._children():
                    supervisor.start(child)
            yield supervisor

    def _children(self) -> Iterator[Child]:
        celery = [sys.executable, "-m", "celery", "--quiet", "--app", self.app_name]
        loglevel = ["--loglevel", self.loglevel]
        worker = [*celery, "worker", *loglevel, "--hostname", f"up-{os.getpid()}@%h", "--without-mingle"]
        if self.concurrency:
            worker += ["--concurrency", str(self.concurrency)]
        yield Child("worker", worker, self.say)
        yield Child("beat", [*celery, "beat", *loglevel], self.say)
        if self.web:
            web = [sys.executable, "-m", "routines", "-A", self.app_name, "web"]
            if self.web_port:
                web += ["--port", str(self.web_port)]
            yield Child("web", web, self.say, essential=False)


def web_is_installed() -> bool:
    return all(map(find_spec, WEB_MODULES))


def _prepare(rt: Routines) -> None:
    rt.jobs.list(limit=1)  # Fail with one line here, rather than with a stream of retries in every child.
    if hook := rt.app.conf.get("before_up"):
        hook()
