"""Earlier releases, from this repository's history."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from .packages import CACHE

COMMITS = {"0.1.0": "36e32c5", "0.2.0": "e57e821"}


def released(version):
    """Return a folder with the release's `source`, and its installed `packages` for a PYTHONPATH.

    Skips the test if the history is absent.
    """
    commit = COMMITS[version]
    folder = CACHE / f"celery-routines-{version}-{commit}"
    if folder.exists():
        return folder
    archive = subprocess.run(["git", "archive", commit], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks release {version} (commit {commit})")
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        whole = Path(scratch) / "release"
        (source := whole / "source").mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
        options = ["--quiet", "--no-deps", "--no-build-isolation", "--target", whole / "packages"]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
        if not folder.exists():  # Another test process may have been quicker.
            whole.rename(folder)
    return folder
