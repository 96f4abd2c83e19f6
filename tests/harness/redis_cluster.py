"""A Redis Cluster of one's own."""

from contextlib import ExitStack

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from .ports import free_port
from .redis_server import RedisServer
from .waiting import wait_until


class ClusterNode(RedisServer):
    def __init__(self, folder, *args):
        self.bus_port = free_port()
        cluster = ["--cluster-enabled", "yes", "--cluster-port", self.bus_port]
        quick = ["--cluster-node-timeout", 2000, "--repl-diskless-sync-delay", 0]
        super().__init__(folder, *cluster, *quick, "--cluster-allow-replica-migration", "no", *args)

    def ask(self, *words):
        """Run a CLUSTER subcommand, and return its raw reply."""
        return self.client.execute_command("CLUSTER", *words)

    @property
    def id(self):
        return self.ask("MYID")

    @property
    def epochs(self):
        """Each primary's configuration epoch, as this node knows it."""
        rows = [line.split() for line in self.ask("NODES").splitlines()]
        return {row[0]: row[6] for row in rows if "master" in row[2]}


class RedisCluster(ExitStack):
    """`shards` primaries that share the slots equally, each with a replica if `replicas` is true."""

    def __init__(self, folder, *args, shards=3, replicas=False):
        super().__init__()
        self.nodes = [ClusterNode(folder, *args) for _ in range(shards * (2 if replicas else 1))]
        self.primaries = self.nodes[:shards]
        self.replica_of = dict(zip(self.primaries, self.nodes[shards:], strict=False))
        self.url = ";".join(f"redis+cluster://127.0.0.1:{node.port}" for node in self.primaries)

    def __enter__(self):
        with ExitStack() as stack:
            for epoch, node in enumerate(self.nodes, 1):
                stack.enter_context(node).ask("SET-CONFIG-EPOCH", epoch)
            self._form()
            self.push(stack.pop_all())
        return self

    def _form(self):
        for index, node in enumerate(self.primaries):
            node.ask("ADDSLOTS", *range(REDIS_CLUSTER_HASH_SLOTS)[self._share(index)])
        for node in self.nodes:
            for other in self.nodes[: self.nodes.index(node)]:
                node.ask("MEET", "127.0.0.1", other.port, other.bus_port)
        wait_until(lambda: all("cluster_state:ok" in node.ask("INFO") for node in self.nodes))
        for primary, replica in self.replica_of.items():
            replica.ask("REPLICATE", primary.id)
        for replica in self.replica_of.values():
            replica.wait_for_log("Finished with success")
        wait_until(lambda: all(n.ask("NODES").count("slave") == len(self.replica_of) for n in self.nodes))

    def _share(self, index):
        size = -(-REDIS_CLUSTER_HASH_SLOTS // len(self.primaries))
        return slice(index * size, (index + 1) * size)

    def first_owner(self, key):
        """The primary that was given the key's slot at the start."""
        return self.primaries[key_slot(key.encode()) // self._share(0).stop]

    def begin_move(self, key, source, target):
        """Start moving the key's slot, and move one of its keys."""
        slot = key_slot(key.encode())
        target.ask("SETSLOT", slot, "IMPORTING", source.id)
        source.ask("SETSLOT", slot, "MIGRATING", target.id)
        self._migrate(slot, source, target, 1)

    def end_move(self, key, source, target):
        slot = key_slot(key.encode())
        while self._migrate(slot, source, target, 1000):
            pass
        for node in (target, *self.primaries):
            node.ask("SETSLOT", slot, "NODE", target.id)
        # A node that has missed the new epoch could win the slot back, and Redis would delete its keys.
        wait_until(lambda: all(node.epochs == target.epochs for node in self.nodes))

    def _migrate(self, slot, source, target, count):
        if keys := source.ask("GETKEYSINSLOT", slot, count):
            source.client.migrate("127.0.0.1", target.port, keys, 0, 30_000)
        return keys
