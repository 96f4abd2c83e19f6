"""The distribution, installed outside the checkout, runs the demo."""

import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

from tests.harness.up import Up

ROOT = Path(__file__).parents[2]
PACKAGES = {"routines": "routines", "beat_schedule": "routines_beat", "workers": "routines_workers"}


def run(*command):
    subprocess.run(command, check=True, timeout=600)


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree's sources, so that no earlier build leaks in."""
    copy = tmp_path / "source"
    for folder in PACKAGES:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


def run_demo(environment, folder, *args):
    with Up(folder, "--demo", *args, program=[environment / "bin/routines"]) as up:
        up.wait_for_demo_runs()
        assert up.terminate(60) == 0


def test_the_wheel_holds_every_file_and_runs_the_demo(source, tmp_path):
    expected = {
        f"{package}/{path.relative_to(source / folder)}"
        for folder, package in PACKAGES.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    [wheel] = tmp_path.glob("celery_routines-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected

    # The dependencies are borrowed, to save a download. A path in a .pth file does not activate
    # that folder's own .pth files, so the checkout's editable install stays out of sight.
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True)
    run(sys.executable, "-m", "pip", "--python", environment, "install", "--no-deps", "--no-index", wheel)
    [site_packages] = environment.glob("lib/python*/site-packages")
    (site_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run_demo(environment, tmp_path / "elsewhere", "--no-web")


@pytest.mark.slow
def test_a_git_url_installs_with_its_own_dependencies_and_runs_the_demo(source, tmp_path):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message", "Copy the sources")
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True, with_pip=True)
    run(environment / "bin/pip", "install", f"git+{source.as_uri()}")
    run_demo(environment, tmp_path / "elsewhere")  # without the web extra


@pytest.mark.slow
@pytest.mark.parametrize(
    "pins",
    [
        "redis==8.0.1 kombu==5.6.2",
        "redis==5.0.8 celery==5.6.3 kombu==5.6.2",
        "click==8.1.3",
        "celery[redis]==5.5.3 django==4.2.*",
    ],
)
def test_it_installs_beside_the_pins_of_real_projects_and_moves_none_of_their_packages(
    source, tmp_path, pins
):
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True, with_pip=True)
    pip = environment / "bin/pip"

    def installed():
        return set(subprocess.check_output([pip, "freeze"], text=True).splitlines())

    run(pip, "install", "--quiet", "celery", "redis", *pins.split())
    before = installed()
    run(pip, "install", "--quiet", f"{source}[django]")

    assert before <= installed()
    run(pip, "check")
    run_demo(environment, tmp_path / "elsewhere", "--no-web")


def test_the_matrix_tests_every_floor():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    floors = re.findall(r"([\w-]+)>=([\d.]+)", " ".join(project["dependencies"]))
    matrix = (ROOT / "scripts/matrix").read_text()

    assert floors
    assert [name for name, floor in floors if not re.search(rf"{name}=={floor}(\.0)*[\s\"]", matrix)] == []
