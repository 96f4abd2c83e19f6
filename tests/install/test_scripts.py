"""The scripts' install step, on a PATH that holds a stand-in package manager and no Redis."""

import shutil
import subprocess
from pathlib import Path

import pytest

SETUP = Path(__file__).parents[2] / "scripts/setup.sh"


def need_redis(folder, **programs):
    programs |= {"id": "echo 1000", "sudo": 'echo sudo >>calls; "$@"'}
    for name, body in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    for name in ("env", "ln"):
        (folder / name).symlink_to(shutil.which(name))
    command = ["/bin/sh", "-euc", '. "$0"; need_redis', SETUP]
    return subprocess.run(command, cwd=folder, env={"PATH": str(folder)}, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("manager", "package", "uses_sudo"),
    [("apt-get", "redis-server", True), ("dnf", "valkey", True), ("brew", "redis", False)],
)
def test_a_missing_server_is_announced_and_installed(tmp_path, manager, package, uses_sudo):
    has_one_package = f'case "$*" in *install*" {package}") ln -s id redis-server ;; *) exit 1 ;; esac'
    result = need_redis(tmp_path, **{manager: has_one_package})
    assert result.returncode == 0, result.stderr
    assert "No Redis or Valkey server is installed" in result.stderr
    assert (tmp_path / "calls").exists() == uses_sudo


def test_an_installed_server_is_left_alone(tmp_path):
    result = need_redis(tmp_path, **{"valkey-server": "", "apt-get": "exit 1"})
    assert (result.returncode, result.stderr) == (0, "")


def test_a_failed_install_says_what_to_do(tmp_path):
    result = need_redis(tmp_path, **{"apt-get": "exit 1"})
    assert result.returncode == 1
    assert "Put redis-server or valkey-server on PATH" in result.stderr
