"""Kills the process groups that a harness leaves behind, even if the harness died of SIGKILL.

This file runs as a child that reads "+GROUP" and "-GROUP" lines. The end of its input means that
the harness is gone.
"""

import contextlib
import functools
import os
import signal
import subprocess
import sys


@functools.cache
def _reaper():
    return subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )


def watch(group):
    _reaper().stdin.write(b"+%d\n" % group)


def forget(group):
    _reaper().stdin.write(b"-%d\n" % group)


def signal_group(group, signum):
    # macOS answers EPERM for a group that holds only zombies.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signum)


def _main():
    groups = set()
    for line in sys.stdin:
        change = groups.add if line[0] == "+" else groups.discard
        change(int(line[1:]))
    for group in groups:
        signal_group(group, signal.SIGKILL)


if __name__ == "__main__":
    _main()
