"""Redis Cluster. A namespace's keys share one hash slot, so the store talks to one primary at a time."""

import socket
import threading
from typing import Any

import redis
from redis.cluster import ClusterNode, RedisCluster
from redis.exceptions import AskError, MovedError, RedisClusterException, TryAgainError

Host = tuple[str, int]


def cluster_pool(seeds: list[Host], key: str, options: dict[str, Any]) -> redis.ConnectionPool:
    """Return a pool whose connections go to whichever node owns the key's slot when they connect."""
    shard = _Shard(seeds, key, options)

    class ShardConnection(options.get("connection_class", redis.Connection)):  # type: ignore[misc]
        def _connect(self) -> socket.socket:
            self.host, self.port = shard.primary()
            opened: socket.socket = super()._connect()
            return opened

    options = {**options, "connection_class": ShardConnection}
    return redis.ConnectionPool(**options)


def is_moved(error: Exception) -> bool:
    """Whether the node refused a command because another now owns the slot."""
    return isinstance(error, MovedError) or str(error).startswith("MOVED ")  # As redis-py 5.2 has it.


def explain_redirect(error: Exception) -> str | None:
    """Say why a node turned a command away, if that is what happened."""
    if is_moved(error):
        return "another node of its cluster holds the store: set routines_url to a redis+cluster:// URL"
    if isinstance(error, AskError | TryAgainError) or str(error).startswith(("ASK ", "TRYAGAIN ")):
        return "the store's slot is being moved to another node"
    return None


class _Shard:
    """redis-py's cluster client finds the node. Its own routing would repeat scripts that may have run,
    and follow ASK into a slot that holds half of the keys."""

    def __init__(self, seeds: list[Host], key: str, options: dict[str, Any]) -> None:
        self._seeds, self._key, self._options = seeds, key, options
        self._client: Any = None
        self._lock = threading.Lock()

    def primary(self) -> Host:
        with self._lock:
            try:
                if self._client is None:
                    self._client = self._new_client()
                else:
                    self._refresh()
                node = self._client.get_node_from_key(self._key)
            except RedisClusterException as error:
                raise redis.ConnectionError(str(error)) from None
            return node.host, node.port

    def _refresh(self) -> None:
        try:
            self._client.nodes_manager.initialize()
        except RedisClusterException:
            # Every known node is gone, but the URL's names may lead to new ones.
            self._client = self._new_client()

    def _new_client(self) -> Any:
        *others, (host, port) = self._seeds
        return RedisCluster(
            # With a URL, every release builds its pools from this class, and so drops none of the options.
            url=f"redis://[{host}]:{port}" if ":" in host else f"redis://{host}:{port}",
            connection_pool_class=lambda **own: redis.ConnectionPool(**own | self._options),
            startup_nodes=[ClusterNode(*seed) for seed in others],
            require_full_coverage=False,
            protocol=self._options["protocol"],
        )
