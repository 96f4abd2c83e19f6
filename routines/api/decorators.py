"""What an application declares in code."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Concatenate, Literal, TypeVar, Unpack

from routines.callbacks import name_of
from routines.definitions.catalog import Catalog
from routines.definitions.declarations import SYSTEM_FIELDS, options_text
from routines.definitions.registry import Backlog, Source, System, add_once, check_function, refuse_async
from routines.definitions.source_rows import read_rows
from routines.definitions.steps import Step
from routines.errors import InvalidInput
from routines.model import names
from routines.model.checks import check_fields, check_id, check_text, located
from routines.model.plans import read_numbers
from routines.model.specs import Id
from routines.schedule import values
from routines.schedule.timing import NEEDS_RECURRENCE, RECURRENCES, RetriedTiming
from routines.schedule.values import Duration, choice, duration, flag, whole_number
from routines.worker.job import Job

StepFunction = TypeVar("StepFunction", bound=Callable[Concatenate[Job, list[Any], ...], object])
SystemFunction = TypeVar("SystemFunction", bound=Callable[[Job], object])
BacklogFunction = TypeVar("BacklogFunction", bound=Callable[[Job, Any], object])
SourceFunction = TypeVar("SourceFunction", bound=Callable[[], Iterable[Any]])
BootHook = TypeVar("BootHook", bound=Callable[[], object])


class Decorators:
    catalog: Catalog

    def _declare(self, add: Callable[[Catalog], object]) -> None:
        add(self.catalog)

    def step(self, name: str, *, each: bool = False) -> Callable[[StepFunction], StepFunction]:
        """Declare a step: `function(job, items, *, parameters)` returns the next step's items.

        With `each`, it is `function(job, item, *, parameters)`, and runs as a child job for each item.
        Raises `InvalidInput` if the name is taken or the function has another signature.
        """
        name = check_id("name", name)

        def declare(function: StepFunction) -> StepFunction:
            check_function(f"step {name!r}", function, "job", "items")
            step = Step(name, function, is_each=flag("each", each))
            self._declare(lambda catalog: add_once(catalog.declared.steps, "step", name, step))
            return function

        return declare

    def system(
        self,
        name: str,
        *,
        per_agent: bool = False,
        local: bool = False,
        agents: Callable[[], Iterable[Id]] | None = None,
        enabled: bool | Callable[[], bool] = True,
        spread: Duration = 0,
        then: Callable[[Job], object] | None = None,
        queue: str | None = None,
        priority: int | None = None,
        label: str = "",
        **timing: Unpack[RetriedTiming],
    ) -> Callable[[SystemFunction], SystemFunction]:
        """Declare the routine `system-<name>`: `function(job)` runs once a slot, or once for each agent.

        With `per_agent`, each active agent gets a job; `agents` supplies their ids in place of the store.
        Their jobs are spaced over `spread`, and go `pack` to a message. `enabled` may be a function, which
        beats ask. With `local`, a `cron` or `rrule` follows each agent's own zone. `then(job)` runs once,
        when all the agents' jobs have ended. `timing` is as in `RetriedTiming`. Raises as `step` does.
        """
        name = check_id("name", name, names.SYSTEM)
        per_agent = flag("per_agent", per_agent) or agents is not None
        with located(f"system schedule {name!r}"):
            check_fields(timing, SYSTEM_FIELDS, "system schedule")
            if all(timing.get(field) is None for field in RECURRENCES):
                raise InvalidInput(NEEDS_RECURRENCE)
            if (spread or timing.get("pack")) and not per_agent:
                raise InvalidInput(f"{'spread' if spread else 'pack'}: needs per_agent=True")
            if flag("local", local) and not per_agent:
                raise InvalidInput("local: needs per_agent=True")
            if local and timing.get("cron") is None and timing.get("rrule") is None:
                raise InvalidInput("local: needs cron or rrule, as only those follow a wall clock")
            if agents is not None and not callable(agents):
                raise InvalidInput("agents: must be a function that returns the agents' ids")
            if then is not None:
                if not per_agent:
                    raise InvalidInput("then: needs per_agent=True")
                check_function("then", then, "job")
            refuse_async("agents", agents)
            refuse_async("enabled", enabled)
            make = partial(
                System,
                name=name,
                timing=timing,
                per_agent=per_agent,
                local=local,
                then=then,
                agents=agents,
                enabled=enabled if callable(enabled) else flag("enabled", enabled),
                spread=duration("spread", spread),
                options=options_text(None, queue, priority),
                label=check_text("label", label),
            )

        def declare(function: SystemFunction) -> SystemFunction:
            check_function(f"system schedule {name!r}", function, "job")
            system = make(function=function)
            self._declare(lambda catalog: catalog.check_early(system))
            self._declare(lambda catalog: add_once(catalog.declared.systems, "system schedule", name, system))
            return function

        return declare

    def source(
        self,
        name: str,
        *,
        of: Literal["routines", "flows", "agents"] = "routines",
        every: Duration = "1m",
        edit_at: str | None = None,
        timeout: Duration | None = None,
        queue: str | None = None,
        priority: int | None = None,
    ) -> Callable[[SourceFunction], SourceFunction]:
        """Declare a source: `function()` yields every routine, flow or agent that should exist.

        Each is as `register_many`, `flows.save_many` or `agents.save_many` takes it. A worker syncs it at
        boot, after a loss of data, `every` so often and on `sync`. `edit_at` tells whoever tries to change
        one of them here where to do that. Raises as `step` does.
        """
        name = check_id("name", name, names.SOURCE)
        with located(f"source {name!r}"):
            if name == names.DJANGO_SOURCE:
                raise InvalidInput("name: the library uses this one")
            if every is None:
                raise InvalidInput("every: give an interval")
            kind = choice("of", of, ("routines", "flows", "agents"))
            place = check_text("edit_at", edit_at or "")
            options = options_text(None, queue, priority)

        def declare(function: SourceFunction) -> SourceFunction:
            check_function(f"source {name!r}", function, may_yield=True)
            rows = partial(read_rows, kind, function)
            source = Source(name, kind, rows, place or f"the data that {name_of(function)} reads")
            timing = {"every": every, "timeout": timeout}
            self._declare(lambda c: c.check_early(c.declared.add_source(source, timing, options)))
            return function

        return declare

    def backlog(
        self,
        name: str,
        *,
        batch: int = 1000,
        budget: Duration = 30,
        rest: Duration = 0,
        attempts: int = 3,
        retry_delay: Duration = 5,
        timeout: Duration = 3600,
        busy: Callable[[], bool] | None = None,
        busy_delay: Duration = 5,
        dedupe: bool | Callable[[Any], object] = False,
        queue: str | None = None,
        priority: int | None = None,
    ) -> Callable[[BacklogFunction], BacklogFunction]:
        """Declare a backlog: `function(job, item)` handles its items, a bounded pass at a time.

        A pass takes up to `batch` items within `budget`, and the next follows after `rest`. An item is dead
        after `attempts` failures. While `busy()` is true, passes wait for `busy_delay`. `dedupe` drops items
        that already wait; a function gives an item's identity. Raises as `step` does.
        """
        name = check_id("name", name, names.BACKLOG)
        with located(f"backlog {name!r}"):
            if busy is not None and not callable(busy):
                raise InvalidInput("busy: must be a function that returns true under load")
            refuse_async("dedupe", dedupe)
            make = partial(
                Backlog,
                name=name,
                batch=whole_number("batch", batch, 1, 10**6),
                budget=duration("budget", budget, least=1),
                rest=duration("rest", rest),
                attempts=whole_number("attempts", attempts, 1, 1000),
                retry_delay=duration("retry_delay", retry_delay),
                timeout=duration("timeout", timeout, least=100),
                busy=busy,
                busy_delay=duration("busy_delay", busy_delay, least=10),
                dedupe=dedupe if callable(dedupe) else flag("dedupe", dedupe),
                options=options_text(None, queue, priority),
            )

        def declare(function: BacklogFunction) -> BacklogFunction:
            check_function(f"backlog {name!r}", function, "job", "item")
            backlog = make(function=function)
            self._declare(lambda catalog: add_once(catalog.declared.backlogs, "backlog", name, backlog))
            return function

        return declare

    def limit(
        self, name: str, *, running: int | None = None, rate: str | None = None, per_agent: bool = False
    ) -> None:
        """Declare a limit, across all workers, on the jobs of the routines that name it in `limits=`.

        At most `running` of them run at once, and they start no faster than `rate`, such as "5/s". With
        `per_agent`, each agent has that much. Raises `InvalidInput` if the name is taken or a value is bad.
        """
        (name,) = values.limit_names("name", [name])
        with located(f"limit {name!r}"):
            limit = read_numbers({"running": running, "rate": rate})
            limit["per_agent"] = flag("per_agent", per_agent)
        self._declare(lambda catalog: add_once(catalog.declared.limits, "limit", name, limit))

    def on_boot(self, function: BootHook) -> BootHook:
        """Have each beat call the function as it starts, and again if Redis loses its data.

        Raises `InvalidInput` if the function needs arguments.
        """
        check_function("on_boot", function)
        self._declare(lambda catalog: catalog.declared.boot_hooks.append(function))
        return function

    def legacy(self, *tasks: Any, queue: str | None = None) -> None:
        """Name tasks that used to reschedule themselves. The next boot cancels their pending messages, once.

        `queue` is needed only for a queue that the app's settings do not name.
        """
        queue = None if queue is None else check_id("queue", queue)
        queues = dict.fromkeys(_task_names(tasks), queue)
        self._declare(lambda catalog: catalog.declared.legacy.update(queues))

    def allow(self, *tasks: Any) -> None:
        """Let routines target these Celery tasks, given as tasks, by name or by a pattern such as "shop.*".

        No pattern matches Celery's own tasks.
        """
        allowed = _task_names(tasks)
        patterns = [name for name in allowed if "*" in name or "?" in name]
        allowed = [name for name in allowed if name not in patterns]
        self._declare(lambda catalog: catalog.declared.allowed_patterns.update(patterns))
        self._declare(lambda catalog: catalog.declared.allowed.update(allowed))


def _task_names(tasks: Iterable[Any]) -> list[str]:
    return [check_id("task", getattr(task, "name", task)) for task in tasks]
