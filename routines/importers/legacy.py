"""Ends chains of tasks that reschedule themselves, by cancelling their pending messages on a Redis broker."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from kombu.transport.redis import Channel

from routines.definitions.catalog import Catalog
from routines.importers.foreign_redis import broker_redis, has_redis_broker
from routines.importers.found import Move
from routines.model import names
from routines.store import Store
from routines.store.link import read_object

NAME = "legacy chain"
_PAGE = 1000
_MOST_PASSES = 5


class _Pending(NamedTuple):
    id: str
    task: str
    key: str  # The list that it is in, or that a worker took it from.
    text: str
    tag: str | None = None  # Set if a worker holds it.


class _Broker:
    """kombu's keys. A message with an ETA waits in a worker, and in the `unacked` hash, not in its queue."""

    def __init__(self, catalog: Catalog, client: Any, tasks: Mapping[str, str | None]) -> None:
        self._client, self._tasks = client, tasks
        self._options = catalog.app.conf.broker_transport_options or {}
        amqp = catalog.app.amqp
        # This app's queues alone: another app on this broker may use the same task names.
        queues = [*amqp.queues.values(), *(amqp.queues[queue] for queue in tasks.values() if queue)]
        for name in tasks:
            task = catalog.app.tasks.get(name)
            queue = getattr(task, "queue", None)
            queues.append(amqp.router.route({"queue": queue} if queue else {}, name, (), {}, task)["queue"])
        self._queues = {("", queue.name): queue.name for queue in queues}
        self._queues.update({(queue.exchange.name, queue.routing_key): queue.name for queue in queues})

    def pending(self, keep_alive: Callable[[], object]) -> Iterator[_Pending]:
        for queue in set(self._queues.values()):
            for step in self._option("priority_steps"):
                key, start = self._key(f"{queue}{self._option('sep')}{step}" if step else queue), 0
                # Messages come in on the left and leave on the right, so paging from the left misses none.
                while page := self._client.lrange(key, start, start + _PAGE - 1):
                    keep_alive()
                    yield from (found for text in page for found in self._legacy(text, key))
                    start += _PAGE
        for tag, text in self._client.hscan_iter(self._key(self._option("unacked_key")), count=_PAGE):
            if any(task in text for task in self._tasks):
                message, exchange, routing_key = json.loads(text)
                if queue := self._queues.get((exchange or "", routing_key)):
                    yield from self._legacy(json.dumps(message), self._key(queue), tag)

    def remove(self, message: _Pending) -> None:
        if message.tag is None:
            # A count of 0 would read the whole list each time.
            self._client.lrem(message.key, 1, message.text)
        else:
            self._client.hdel(self._key(self._option("unacked_key")), message.tag)
            self._client.zrem(self._key(self._option("unacked_index_key")), message.tag)

    def _legacy(self, text: str, key: str, tag: str | None = None) -> Iterator[_Pending]:
        headers = (read_object(text) or {}).get("headers") or {}
        # A task may be legacy as a chain and also the target of the routine that replaces it.
        is_job = names.HEADER in headers and headers.get("parent_id") in (None, headers.get("id"))
        if headers.get("task") in self._tasks and not is_job:
            yield _Pending(headers["id"], headers["task"], key, text, tag)

    def _option(self, name: str) -> Any:
        return self._options.get(name, getattr(Channel, name))

    def _key(self, name: str) -> str:
        return f"{self._option('global_keyprefix')}{name}"


def cancel_chains(
    store: Store,
    catalog: Catalog,
    tasks: Collection[str],
    *,
    dry_run: bool,
    keep_alive: Callable[[], object] = bool,
) -> list[Move]:
    """Copy each message to the store, then take it off the broker and tell the workers."""
    if not tasks:
        return []
    if not has_redis_broker(catalog):
        reason = "messages can be cancelled only on a Redis broker; make the task return at once instead"
        return [Move(NAME, task, "left", reason=reason) for task in sorted(tasks)]
    cancelled: dict[str, str] = {}
    with broker_redis(catalog) as client:
        broker = _Broker(catalog, client, {task: catalog.registry.legacy[task] for task in tasks})
        # Again until none is left, as a worker may take a message, or put one back, during a pass.
        for _ in range(1 if dry_run else _MOST_PASSES):
            messages = list(broker.pending(keep_alive))
            cancelled.update((message.id, message.task) for message in messages)
            if dry_run or not messages:
                break
            store.moving.keep_cancelled({m.id: json.dumps([m.key, m.text]) for m in messages})
            catalog.app.control.revoke([message.id for message in messages])  # For workers on older code.
            for message in messages:
                broker.remove(message)
    return sorted(
        (Move(NAME, task, "cancelled", reason=f"message {id}") for id, task in cancelled.items()),
        key=lambda move: move.name,
    )


def restore_chains(store: Store, catalog: Catalog) -> int:
    copies = store.moving.cancelled()
    if copies:
        with broker_redis(catalog) as client:
            for id, copy in copies.items():
                client.lpush(*json.loads(copy))
                store.moving.forget_cancelled(id)
    return len(copies)
