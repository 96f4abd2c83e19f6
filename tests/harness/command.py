"""The `routines` command, run in this process."""

import inspect

from click.testing import CliRunner

from routines.cli import main

# Before 8.2, click keeps the two streams apart only if it is asked to.
_APART = {"mix_stderr": False} if "mix_stderr" in inspect.signature(CliRunner).parameters else {}


def run_command(*args, **options):
    """Return click's result, whose `stdout` and `stderr` are apart."""
    return CliRunner(**_APART).invoke(main, [*map(str, args)], catch_exceptions=False, **options)
