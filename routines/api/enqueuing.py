"""Jobs on demand: `rt.enqueue` and its kin."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from routines.api.on_demand import OnDemand
from routines.model.specs import EnqueueSpec, Id
from routines.schedule.values import Duration, Moment


class Enqueuing:
    on_demand: OnDemand

    def enqueue(
        self,
        task: Any,
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        agent: Id | None = None,
        at: Moment | None = None,
        delay: Duration | None = None,
        key: Id | None = None,
        replace: bool = False,
        limits: Sequence[str] = (),
        options: Mapping[str, Any] | None = None,
        queue: str | None = None,
        priority: int | None = None,
    ) -> str:
        """Run an allowed Celery task once, in its `agent`'s turn. Return the job's id, which is the task's.

        `task` is a task or its name, called with `args`, `kwargs` and the `apply_async` `options`. It runs
        now, `at` a moment or after a `delay`, under the named `limits`. A call with the task, agent and `key`
        of an earlier one returns that one's job or its latest retry, even if it has failed, and with
        `replace` takes its place unless it has started. Raises `NotAllowed` unless the task was given to
        `allow`, `NoRoom` if too many jobs wait or Redis is nearly full, and `StoreUnavailable`.
        """
        spec = {"task": task, "args": args, "kwargs": kwargs, "agent": agent, "at": at, "delay": delay}
        spec.update(key=key, replace=replace, limits=limits, options=options, queue=queue, priority=priority)
        return self.on_demand.add([self.on_demand.reader().task(spec)])[0]

    def enqueue_many(self, jobs: Iterable[EnqueueSpec]) -> list[str]:
        """Enqueue up to 100,000 dicts of `enqueue`'s arguments, and return their ids in order.

        If one is bad, or there is no room for all, none is stored.
        """
        reader = self.on_demand.reader()
        return self.on_demand.add(reader.each(jobs, reader.task))

    def enqueue_on_commit(self, task: Any, *, using: str | None = None, **arguments: Any) -> str:
        """Like `enqueue`, once Django's transaction on the database `using` commits.

        The `arguments` are checked at once, and the id that the job will have is returned.
        """
        from django.db import transaction

        request = self.on_demand.reader().task({"task": task, **arguments})
        transaction.on_commit(partial(self.on_demand.add, [request]), using=using)
        return request.id
