"""Other versions of packages, for a child process's PYTHONPATH."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

CACHE = Path(__file__).parents[2] / ".venv-matrix" / sys.implementation.cache_tag


def python_path(*requirements):
    """Return a PYTHONPATH with these requirements, each installed on first use into a folder of its own.

    Those that pip must resolve together come in one string, with spaces between them.
    """
    return os.pathsep.join(str(_installed(requirement)) for requirement in requirements)


def _installed(requirement):
    folder = CACHE / re.sub(r"[^\w.]+", "-", requirement).strip("-.")
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            whole = Path(scratch) / "packages"
            options = ["--quiet", "--disable-pip-version-check", "--no-compile", "--target", whole]
            subprocess.run(
                [sys.executable, "-m", "pip", "install", *options, *requirement.split()], check=True
            )
            if not folder.exists():  # Another test process may have been quicker.
                whole.rename(folder)
    return folder
