"""`manage.py routines`: the `routines` command, for the project's app."""

import argparse
import sys
from contextlib import redirect_stdout
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandError

from routines.celery_internals.spawning import globals_holding
from routines.cli import main
from routines.django.project import project_routines


class Command(BaseCommand):  # type: ignore[misc]
    help = "Run, inspect and steer scheduled Celery work."
    requires_system_checks = ()

    def run_from_argv(self, argv: list[str]) -> None:
        """Leave the help and the exit code to click. Django has applied its own two options by now."""
        djangos = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        djangos.add_argument("--settings")
        djangos.add_argument("--pythonpath")
        try:
            _run(djangos.parse_known_args(argv[2:])[1])
        except ImproperlyConfigured as error:
            self.stderr.write(f"Error: {error}")
            sys.exit(2)

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER)

    def handle(self, *args: str, **options: Any) -> None:
        """For `call_command`."""
        try:
            with redirect_stdout(options.get("stdout") or sys.stdout):
                _run(list(args))
        except SystemExit as ending:
            if ending.code:
                raise CommandError(f"routines exited with {ending.code}", returncode=ending.code) from None


def _run(arguments: list[str]) -> None:
    # By name, as `up` starts other processes with it.
    if not (homes := globals_holding(project_routines().app)):
        raise ImproperlyConfigured("The Celery app must be a module's variable, as for `celery -A`.")
    main(arguments, prog_name="manage.py routines", default_map={"app": ":".join(homes[0])})
