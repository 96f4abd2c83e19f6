"""`routines agents`."""

from datetime import timedelta

import click

from routines.cli import pausing, views
from routines.cli.context import Context
from routines.cli.group import LazyGroup
from routines.cli.inputs import parse_json
from routines.cli.options import complete_agent, note_option, paging, reporting
from routines.cli.output import examples, json_option, print_fields, print_json, progress, report
from routines.errors import Conflict
from routines.model.masking import mask
from routines.model.words import counted

_agent_argument = click.argument("id", shell_complete=complete_agent)


@click.group(cls=LazyGroup, epilog=examples("agents save ada", "agents pause ada"))
def agents() -> None:
    """Manage agents: the tenants that work runs for."""


@agents.command("list", epilog=examples("agents list", "agents list eu- --json"))
@click.argument("prefix", default="")
@paging(100)
@reporting
def list_agents(context: Context, prefix: str, limit: int, offset: int, as_json: bool) -> None:
    """List agents by id."""
    views.print_listing(
        context.rt.agents.list(prefix=prefix, limit=limit, offset=offset),
        as_json,
        ("Id", "Status", "Zone", "Routines", "Metadata"),
        lambda agent: [
            agent.id,
            agent.status,
            agent.tz or "",
            agent.routines,
            views.brief(views.data(agent.metadata)),
        ],
        "No agent's id starts with that." if prefix else "No agents. `routines agents save ID` adds one.",
    )


@agents.command(epilog=examples("agents show ada"))
@_agent_argument
@reporting
def show(context: Context, id: str, as_json: bool) -> None:
    """Show one agent, with its routines and last jobs."""
    rt = context.rt
    agent = mask(rt.agents.require(id))
    if as_json:
        print_json(agent)
        return
    owned = [f"{routine.id} ({routine.status})" for routine in rt.list(agent=id, limit=10)]
    rest = agent.routines - len(owned)
    print_fields(
        {
            "Id": agent.id,
            "Status": agent.status,
            "Zone": agent.tz,
            "Weight": agent.weight if agent.weight != 1 else None,
            "Limits": views.data(agent.limits),
            "Paused": views.pause_text(agent.pause),
            "Owner": views.owner_text(agent),
            "Metadata": views.data(agent.metadata),
            "Routines": owned + [f"and {rest:,} more"] * (rest > 0),
            "Coming jobs": [
                f"{views.local(job.slot)}  {job.id}  {job.routine}" for job in rt.agents.coming(id, 10)
            ],
            "Last jobs": [
                f"{views.local(job.slot)}  {job.state:<9}  {job.id}  {job.routine}"
                for job in rt.jobs.list(agent=id, until=rt.stats.now() + timedelta(seconds=1), limit=10)
            ],
        }
    )


@agents.command(
    epilog=examples('agents save ada --metadata \'{"plan": "pro"}\'', "agents save bob --inactive")
)
@_agent_argument
@click.option("--active/--inactive", default=None, help="A new agent is active.")
@click.option("--tz", metavar="ZONE", help="Its time zone, such as Asia/Tokyo. An empty one takes it away.")
@click.option("--metadata", metavar="JSON", help="An object that replaces the agent's metadata.")
@click.option("--weight", type=float, help="Its share of the workers' time. The usual one is 1.")
@click.option(
    "--limits", metavar="JSON", help="An object that replaces its own numbers for per-agent limits."
)
@reporting
def save(
    context: Context,
    id: str,
    active: bool | None,
    tz: str | None,
    metadata: str | None,
    weight: float | None,
    limits: str | None,
    as_json: bool,
) -> None:
    """Create or change an agent."""
    fields = None if metadata is None else parse_json("metadata", metadata)
    own = None if limits is None else parse_json("limits", limits)
    outcome = context.rt.agents.save(id, active=active, metadata=fields, tz=tz, weight=weight, limits=own)
    report(as_json, {"outcome": outcome}, f"Agent {id}: {outcome}.")


@agents.command(epilog=examples('agents pause ada --note "unpaid invoice"'))
@_agent_argument
@note_option
@json_option
@click.pass_context
def pause(invocation: click.Context, id: str, note: str | None, as_json: bool) -> None:
    """Skip an agent's flows and per-agent jobs."""
    invocation.invoke(pausing.pause, id=None, agent=id, note=note, as_json=as_json)


@agents.command(epilog=examples("agents resume ada"))
@_agent_argument
@json_option
@click.pass_context
def resume(invocation: click.Context, id: str, as_json: bool) -> None:
    """Lift an agent's pause."""
    invocation.invoke(pausing.resume, id=None, agent=id, as_json=as_json)


@agents.command(epilog=examples("agents delete bob", "agents delete ada --with-routines"))
@_agent_argument
@click.option("--with-routines", is_flag=True, help="Also delete the flows and routines that it owns.")
@reporting
def delete(context: Context, id: str, with_routines: bool, as_json: bool) -> None:
    """Delete an agent."""
    agent = context.rt.agents.require(id)
    if agent.routines and not with_routines:
        owned = counted(agent.routines, "routine")
        raise Conflict(f"id: the agent {agent.id!r} owns {owned}; to delete those too, add --with-routines")
    changed = context.rt.agents.delete(agent.id, with_routines=with_routines)
    report(as_json, {"changed": changed}, f"Deleted the agent {agent.id}.")


@agents.command(epilog=examples("agents erase ada", "agents erase ada --yes"))
@_agent_argument
@click.option("--yes", is_flag=True, help="Do not ask.")
@reporting
def erase(context: Context, id: str, yes: bool, as_json: bool) -> None:
    """Stop an agent's work and remove all that names it, for good."""
    rt = context.rt
    if not yes:
        agent, page = rt.agents.get(id), rt.jobs.list(agent=id, limit=1)
        own = f"{counted(agent.routines if agent else 0, 'routine')} and {counted(page.total, 'job')}"
        click.confirm(f"Erase the agent {id!r} with its {own}? This cannot be undone.", abort=True, err=True)
    with progress("Erasing"):
        done = rt.agents.erase(id)
    erased = f"Erased the agent, {counted(done.routines, 'routine')} and {counted(done.jobs, 'job')}."
    report(as_json, done, erased if done.agent or done.routines or done.jobs else "No such agent was found.")
