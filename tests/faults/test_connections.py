"""The ways of reaching Redis."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest
import redis
from celery import Celery

from routines import InvalidInput, Routines, RoutinesError, StoreUnavailable
from tests.faults.shop import TICK, assert_each_slot_ran_once, deploy, outcome, run_flow
from tests.harness import Project, RedisServer, free_port
from tests.harness.redis_cluster import RedisCluster


@contextmanager
def password(folder):
    with RedisServer(folder, "--requirepass", "p@ss/word") as server:
        yield f"redis://:p%40ss%2Fword@127.0.0.1:{server.port}/3"


@contextmanager
def acl_user(folder):
    """A user without the dangerous commands, and with only the channels that Celery needs."""
    with RedisServer(folder) as server:
        rules = ["on", ">p@ss/word", "~*", "resetchannels", "&/0.celery*", "+@all", "-@dangerous"]
        server.client.execute_command("ACL SETUSER", "shop", *rules)
        server.client.execute_command("ACL SETUSER", "default", "off")
        yield f"redis://shop:p%40ss%2Fword@127.0.0.1:{server.port}/0"


@contextmanager
def unix_socket(folder):
    with RedisServer(folder, "--requirepass", "p@ss/word", unix_socket=True) as server:
        yield f"redis+socket://:p%40ss%2Fword@{server.socket_path}?virtual_host=2"


def tls_listener(folder):
    """Return a server's arguments for TLS, and the part of a URL that reaches it."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    certificate, secret, port = folder / "server.crt", folder / "server.key", free_port()
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", secret]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    files = ["--tls-cert-file", certificate, "--tls-key-file", secret, "--tls-ca-cert-file", certificate]
    place = f"127.0.0.1:{port}/0?ssl_cert_reqs=required&ssl_ca_certs={certificate}"
    return ["--tls-port", port, "--tls-auth-clients", "no", *files], place


@contextmanager
def tls(folder):
    arguments, place = tls_listener(folder)
    with RedisServer(folder, "--port", 0, *arguments):
        yield f"rediss://{place}"


WAYS = [password, acl_user, unix_socket, tls]


@pytest.mark.parametrize("server", WAYS)
@pytest.mark.parametrize("setting", ["broker_url", "routines_url"])
def test_the_store_is_reached_by_either_url(tmp_path, redis_server, server, setting):
    with (
        server(tmp_path) as url,
        Project(tmp_path, url if setting == "broker_url" else redis_server.url) as project,
    ):
        rt = deploy(project, **({setting: url} if setting == "routines_url" else {}))

        assert rt.jobs.get(run_flow(project, "flow", "last")).state == "queued"
        assert not redis_server.client.keys("routines:*")


@pytest.mark.slow
@pytest.mark.parametrize("server", WAYS)
def test_beat_and_worker_run_with_a_key_prefix(tmp_path, server):
    with server(tmp_path) as url, Project(tmp_path, url) as project:
        options = {"global_keyprefix": "shop:"}
        rt = deploy(project, TICK, broker_transport_options=options, worker_enable_remote_control=False)
        job = run_flow(project, "flow", "last")
        assert rt.sender.depth("celery") == 1
        beat, worker = project.start(pool="solo")

        assert outcome(project, job) == ("succeeded", 1)
        assert_each_slot_ran_once(project)
        keys = rt.store.link.send(("SCAN", 0, "COUNT", 1000))[0][1]
        assert keys
        assert [name for name in keys if not name.startswith("shop:")] == []
        assert "ss/word" not in beat.logs() + worker.logs()
        assert "ss%2Fword" not in beat.logs() + worker.logs()


@pytest.mark.parametrize(
    ("server", "spoil", "cause"),
    [
        (password, lambda url: url.replace("word@", "wrong@"), "invalid username-password"),
        (tls, lambda url: url.partition("?")[0], "certificate verify failed"),
        (tls, lambda url: url.replace("127.0.0.1", "localhost"), "Hostname mismatch"),
    ],
)
def test_a_wrong_password_or_an_unknown_certificate_is_refused(tmp_path, redis_server, server, spoil, cause):
    with server(tmp_path) as url, Project(tmp_path, redis_server.url) as project:
        rt = deploy(project, routines_url=spoil(url))

        with pytest.raises(StoreUnavailable, match=cause) as refusal:
            rt.list()
        assert "wrong" not in str(refusal.value)


class Vault(redis.CredentialProvider):
    password = None

    def get_credentials(self):
        if self.password is None:
            raise RuntimeError("the token hunter2 has expired")
        return "default", self.password


def store_at(**conf):
    app = Celery("shop", set_as_current=False)
    app.conf.update(conf)
    return Routines(app)


@pytest.mark.parametrize("unix_socket", [False, True])
@pytest.mark.parametrize("setting", ["broker_url", "broker_write_url", "routines_url"])
def test_a_credential_provider_is_asked_at_each_connection(tmp_path, monkeypatch, setting, unix_socket):
    with RedisServer(tmp_path, unix_socket=unix_socket) as server:
        url = server.url.replace("://", "://ignored:ignored@")
        rt = store_at(**{setting: f"{url}?credential_provider={__name__}:Vault"})
        for password in ("first", "second"):
            monkeypatch.setattr(Vault, "password", password)
            server.client.config_set("requirepass", password)
            server.client.client_kill_filter(_type="normal")
            assert list(rt.agents.list()) == []

        monkeypatch.setattr(Vault, "password", None)
        server.client.client_kill_filter(_type="normal")
        with pytest.raises(StoreUnavailable, match=r"credential_provider .*Vault raised RuntimeError$"):
            rt.agents.list()


@pytest.mark.parametrize("name", ["no_such_module.Vault", "redis.Vault", "redis.VERSION"])
def test_a_credential_provider_that_is_not_one_is_named(redis_server, name):
    with pytest.raises(InvalidInput, match=f"^routines_url: credential_provider '{name}' "):
        store_at(routines_url=f"{redis_server.url}?credential_provider={name}").list()


@pytest.mark.slow
def test_a_cluster_takes_tls_and_a_credential_provider(tmp_path, monkeypatch):
    arguments, place = tls_listener(tmp_path)
    arguments += ["--tls-cluster", "yes", "--bind", "127.0.0.1", "127.0.0.2"]
    with RedisCluster(tmp_path, *arguments, shards=1) as cluster:
        cluster.nodes[0].client.execute_command("ACL SETUSER", "default", ">secret", "-@dangerous")
        url = f"rediss+cluster://{place}&credential_provider={__name__}:Vault"
        monkeypatch.setattr(Vault, "password", "secret")
        assert store_at(routines_url=url).agents.save("ada") == "created"

        with pytest.raises(StoreUnavailable, match="IP address mismatch"):
            store_at(routines_url=url.replace("127.0.0.1", "127.0.0.2")).list()
        monkeypatch.setattr(Vault, "password", "wrong")
        with pytest.raises(StoreUnavailable, match="invalid username-password"):
            store_at(routines_url=url).list()


@pytest.mark.parametrize(
    "refusal", ["--rename-command TIME gone", "--user default on nopass ~* &* +@all -time"]
)
def test_a_redis_that_refuses_the_time_to_scripts_is_named_in_one_line(tmp_path, refusal):
    with RedisServer(tmp_path, *refusal.split()) as server:
        with pytest.raises(RoutinesError, match="refuses TIME in scripts") as raised:
            store_at(routines_url=server.url).agents.save("ada")

        assert not isinstance(raised.value, StoreUnavailable)
