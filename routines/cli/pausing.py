"""`routines pause` and `resume`."""

import click

from routines.api import Routines
from routines.cli.context import Context
from routines.cli.options import complete_agent, complete_routine, note_option, reporting, stacked
from routines.cli.output import examples, report, say
from routines.cli.views import full, pause_text
from routines.definitions.pausing import read_pause
from routines.model.masking import mask
from routines.model.records import Pause

_scope = stacked(
    click.argument("id", required=False, shell_complete=complete_routine),
    click.option("--agent", metavar="ID", shell_complete=complete_agent, help="One agent's work."),
    click.option("--all", "everything", is_flag=True, help="Every routine and backlog."),
)


@click.command(
    epilog=examples('pause flow-news --note "the feed is down"', "pause --agent ada", "pause --all")
)
@_scope
@note_option
@reporting
def pause(
    context: Context, id: str | None, agent: str | None, everything: bool, note: str | None, as_json: bool
) -> None:
    """Skip the slots of a routine, an agent or everything.

    Running jobs finish. The pause outlasts restarts and deploys. Over a colleague's pause, both are kept.
    """
    subject, rt = _subject(id, agent, everything), context.rt
    if id is not None:
        changed = rt.pause(id, note)
    else:
        changed = rt.pause_all(note) if agent is None else rt.agents.pause(agent, note)
    report(as_json, {"changed": changed}, f"Paused {subject}." if changed else f"Already paused: {subject}.")
    if not as_json and (held := _pause_of(rt, id, agent)) and held.also:
        say(f"It is paused {pause_text(mask(held))}")


@click.command(epilog=examples("resume flow-news", "resume --agent ada", "resume --all"))
@_scope
@reporting
def resume(context: Context, id: str | None, agent: str | None, everything: bool, as_json: bool) -> None:
    """Lift a pause.

    The slots that it covered stay skipped; `backfill` runs them.
    """
    subject, rt = _subject(id, agent, everything), context.rt
    held = _pause_of(rt, id, agent)
    if id is not None:
        changed = rt.resume(id)
    else:
        changed = rt.resume_all() if agent is None else rt.agents.resume(agent)
    report(
        as_json, {"changed": changed}, f"Resumed {subject}." if changed else f"No pause was set on {subject}."
    )
    if not as_json and held and held.also:
        say(f"It had been paused {pause_text(mask(held))}")
    routine = rt.get(id) if id and not as_json else None
    if routine and routine.next_run:
        say(f"Next run: {full(routine.next_run)}")
    elif not as_json and (others := pause_text(*mask(routine.pauses if routine else [rt.global_pause()]))):
        say(f"It is still paused, {others}")


def _pause_of(rt: Routines, id: str | None, agent: str | None) -> Pause | None:
    if id is not None:
        return read_pause(rt.store, routine=id.strip())
    return rt.global_pause() if agent is None else rt.agents.pause_of(agent)


def _subject(id: str | None, agent: str | None, everything: bool) -> str:
    if [id is not None, agent is not None, everything].count(True) != 1:
        raise click.UsageError("give one of a routine's id, --agent ID or --all")
    return "everything" if everything else f"the agent {agent}" if id is None else id
