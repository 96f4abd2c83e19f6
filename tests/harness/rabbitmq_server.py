"""A RabbitMQ server of one's own."""

import shutil

from .ports import free_port
from .process import Process


class RabbitMQServer(Process):
    """Listens on a free loopback port, and keeps its data under `folder`. `program` is None without one."""

    # Debian's command on PATH is a wrapper that switches to the system's user and folders.
    program = shutil.which("rabbitmq-server", path="/usr/lib/rabbitmq/bin") or shutil.which("rabbitmq-server")

    def __init__(self, folder):
        port, mapper_port = free_port(), free_port()
        (folder / "plugins").write_text("[].")
        env = {
            "HOME": folder,
            "ERL_EPMD_PORT": mapper_port,
            "RABBITMQ_NODENAME": f"rabbit{port}@localhost",
            "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODE_PORT": port,
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1} +sbwt none",
            "RABBITMQ_CONF_ENV_FILE": folder / "none",
            "RABBITMQ_CONFIG_FILE": folder / "rabbitmq",
            "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "plugins",
            "RABBITMQ_MNESIA_BASE": folder / "data",
            "RABBITMQ_LOG_BASE": folder,
            "RABBITMQ_LOGS": "-",
        }
        super().__init__(
            [self.program], folder, label="rabbitmq", env=env, ready_log="Server startup complete"
        )
        self.url = f"amqp://guest:guest@127.0.0.1:{port}//"
        # RabbitMQ would otherwise start Erlang's port mapper as a daemon that outlives the test.
        self._mapper = Process(["epmd", "-address", "127.0.0.1", "-port", mapper_port], folder, label="epmd")

    def __enter__(self):
        self._mapper.start()
        return super().__enter__()

    def __exit__(self, *exc_info):
        self.kill()
        self._mapper.kill()
