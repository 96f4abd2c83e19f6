"""`routines up` as a process, and the CLI beside it."""

import subprocess
import sys

from .process import Process, clean_environment

ROUTINES = (sys.executable, "-m", "routines")


class Up(Process):
    """`program` is the command that stands for `routines`, with any options that come before `up`."""

    def __init__(self, folder, *args, program=ROUTINES, env=None):
        super().__init__([*program, "up", *args], folder, label="up", env=env, ready_log="Ctrl-C stops")
        self.program = program

    def cli(self, *args):
        """Run another command in the same folder, and return the CompletedProcess."""
        return subprocess.run(
            [*self.program, *args],
            cwd=self.folder,
            env=clean_environment(self.env),
            capture_output=True,
            text=True,
            timeout=60,
        )

    def wait_for_demo_runs(self):
        self.wait_for_match(r"flow-news +ada +succeeded", 60)
        for agent in ("ada", "bob", "cy"):
            self.wait_for_match(rf"system-digest +{agent} +succeeded", 60)
