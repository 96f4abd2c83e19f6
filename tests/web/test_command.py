"""`routines web` when it cannot start. test_browser.py runs it."""

import socket

from click.testing import CliRunner

from routines.cli import main, web
from routines.cli.context import Context


def run(shop, *arguments):
    context = Context(shop.module_name)
    context.rt = shop.rt
    return CliRunner().invoke(main, ["web", *arguments], obj=context)


def test_a_port_in_use_gets_one_line(shop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run(shop, "--port", str(taken.getsockname()[1]))
    assert (result.exit_code, result.output.count("\n")) == (2, 1)
    assert "already in use" in result.output


def test_a_missing_extra_is_named(shop, monkeypatch):
    monkeypatch.setattr(web, "web_is_installed", lambda: False)
    result = run(shop)
    assert (result.exit_code, "celery-routines[web]" in result.output) == (2, True)
