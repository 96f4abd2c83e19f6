"""A PostgreSQL server of one's own."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from .ports import free_port
from .process import Process


def _programs():
    """Debian keeps the server's programs off PATH."""
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    initdb = shutil.which("initdb", path=os.pathsep.join(folders))
    assert initdb, "PostgreSQL's initdb is not on PATH"
    return Path(initdb).resolve().parent


class PostgresServer(Process):
    """Listens on a free loopback port. Its data survives `kill()`, and lasts as long as this object."""

    def __init__(self, folder):
        programs, port = _programs(), free_port()
        # Not under `folder` or a test's TMPDIR, which another user cannot enter.
        self._data_folder = tempfile.TemporaryDirectory(dir="/tmp")
        data = self._data_folder.name
        settings = ["-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        command = [programs / "postgres", "-D", data, *settings]
        super().__init__(command, folder, label="postgres", ready_log="ready to accept connections")
        self.port, self.url = port, f"postgresql://postgres@127.0.0.1:{port}/postgres"
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            self.user = "nobody"
            shutil.chown(data, self.user)
        options = ["--username=postgres", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8"]
        subprocess.run(
            [programs / "initdb", *options, data], user=self.user, cwd=data, check=True, capture_output=True
        )

    def kill(self):
        if self.running:
            # Its children lead process groups of their own, so it has to end them itself.
            self.send_signal(signal.SIGINT)
            self.wait()
        super().kill()
