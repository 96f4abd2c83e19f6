"""A MariaDB server of one's own."""

import getpass
import os
import shutil
import subprocess
from pathlib import Path

from .ports import free_port
from .process import Process


def _program(name):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    assert found, f"MariaDB's {name} is not on PATH"
    return found


class MariaDBServer(Process):
    """Listens on a free loopback port. Its data survives `kill()`."""

    def __init__(self, folder):
        port, data = free_port(), Path(folder) / "mariadb"
        common = ["--no-defaults", f"--datadir={data}", f"--user={getpass.getuser()}"]
        listening = ["--bind-address=127.0.0.1", f"--port={port}", "--socket=socket", "--skip-grant-tables"]
        command = [_program("mariadbd"), *common, *listening]
        super().__init__(command, folder, label="mariadb", ready_log="ready for connections")
        self.url = f"mysql+pymysql://root@127.0.0.1:{port}/test"
        subprocess.run([_program("mariadb-install-db"), *common], check=True, capture_output=True)
