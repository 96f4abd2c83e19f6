"""Finding the app, help, completion, and behaviour in a pipe."""

import shlex
import socket
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from routines.cli import main
from tests.harness import clean_environment
from tests.harness.command import run_command


def every_command(command=main, path=()):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from every_command(command.get_command(context, name), (*path, name))


def test_every_command_has_help_whose_examples_parse():
    commands = dict(every_command())
    for path in commands:
        text = CliRunner().invoke(main, [*path, "--help"]).output
        examples = [line.strip() for line in text.splitlines() if line.strip().startswith("routines ")]
        assert examples, path
        for example in examples:
            words = shlex.split(example.partition(" > ")[0], comments=True)[1:]
            words = words[2:] if words[0] == "-A" else words
            depth = 2 if tuple(words[:2]) in commands else 1
            commands[tuple(words[:depth])].make_parser(click.Context(main)).parse_args(words[depth:])


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [
        ("", "absent", "No module named 'absent'"),
        ("\n1 / 0", "odd", "division by zero"),
        ("x = (", "odd", "never closed"),
        ("x = 1", "odd", "holds no Celery app"),
        ("x = 1", "odd:x", "not a Celery app"),
        ("", "odd.py", "a module's name"),
        ("from celery import Celery\napp = Celery(set_as_current=False)", "odd", "add `rt = Routines(app)`"),
    ],
)
def test_a_bad_app_is_one_line(cli, source, name, cause):
    (cli.project.folder / "odd.py").write_text(source)
    result = run_command("-A", name, "list")
    sys.modules.pop("odd", None)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr


def test_the_app_comes_from_the_environment_with_its_task_modules(project):
    (project.folder / "more.py").write_text(
        "from shop import rt\n@rt.backlog('late')\ndef late(job, item): pass"
    )
    project.write(imports=["more"])
    done = subprocess.run(
        [sys.executable, "-P", "-m", "routines", "backlogs", "list"],
        cwd=project.folder,
        env=clean_environment({"ROUTINES_APP": "shop"}),
        capture_output=True,
        text=True,
    )
    assert "late" in done.stdout, done.stderr


def test_an_unreachable_redis_is_one_line_without_its_password(cli):
    with socket.socket() as deaf:  # Bound, so that no other test's server takes the port.
        deaf.bind(("127.0.0.1", 0))
        cli.project.write(routines_url=f"redis://:hunter2@127.0.0.1:{deaf.getsockname()[1]}").rt  # noqa: B018
        output = cli("list", code=1)
        assert output.count("\n") == 1
        assert "is unavailable" in output
        assert [check["level"] for check in cli.json("health", code=1)["checks"]] == ["failure"]
        assert "hunter2" not in output + cli("health", code=1)


def test_a_misspelt_command_gets_the_nearest(cli):
    assert "did you mean 'list'?" in cli("lst", code=2)
    assert "did you mean 'apply'?" in cli("flows", "aply", code=2)


def test_the_shell_completes_commands_and_ids(cli):
    cli.rt.flows.save_many({"id": id, "steps": ["make"]} for id in ("news", "other"))

    def complete(line):
        env = {"_ROUTINES_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return [word.removeprefix("plain,") for word in CliRunner().invoke(main, env=env).output.split()]

    assert complete("routines hea") == ["health"]
    assert complete("routines -A shop why flow-n") == ["flow-news"]
    assert complete("routines -A shop flows run o") == ["other"]
    assert complete("routines -A absent why f") == []


def test_a_closed_pipe_makes_no_noise():
    command = shlex.join([sys.executable, "-m", "routines", "next", "* * * * *", "--count", "10000"])
    done = subprocess.run(f"{command} | head -1", shell=True, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("every minute (UTC)\n", "")
