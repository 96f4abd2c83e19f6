"""`routines_*` in Celery's configuration, and `ROUTINES_*` in the environment."""

from datetime import timedelta

import pytest
from celery import Celery

from routines import InvalidInput, Routines, RoutinesError
from tests.core.shop import at
from tests.harness import RedisServer


def routines(broker="redis://127.0.0.1", **conf):
    app = Celery("shop", broker=broker, set_as_current=False)
    rt = Routines(app)
    app.conf.update(conf)
    return rt


def test_the_environment_wins_over_the_configuration(monkeypatch):
    monkeypatch.setenv("ROUTINES_LEASE", " 1m ")
    monkeypatch.setenv("ROUTINES_FLOW_LIMIT", "7")
    monkeypatch.setenv("ROUTINES_AGENT_LIMIT", "")
    settings = routines(
        routines_lease=5, routines_agent_limit=3, routines_keep_jobs_for=timedelta(hours=1)
    ).settings
    assert (settings.lease, settings.flow_limit) == (60_000, 7)
    assert (settings.agent_limit, settings.keep_jobs_for) == (3, 3_600_000)


def test_djangos_prefixed_settings_are_read():
    app = Celery("shop", set_as_current=False)
    app.config_from_object({"CELERY_ROUTINES_FLOW_LIMIT": 9}, namespace="CELERY")
    assert Routines(app).settings.flow_limit == 9


def test_a_misspelt_name_is_refused_wherever_it_is_set(monkeypatch):
    monkeypatch.setenv("ROUTINES_WEB_PORT", "tcp://10.0.0.1:80")  # As Kubernetes sets it for a service.
    app = Celery("shop", set_as_current=False)
    app.config_from_object({"CELERY_ROUTINES_KEEP_JOB": 9}, namespace="CELERY")
    with pytest.raises(InvalidInput, match=r"^CELERY_ROUTINES_KEEP_JOB: "):
        Routines(app).settings.load()
    routines().settings.load()

    monkeypatch.setenv("ROUTINES_URI", "redis://127.0.0.1")
    with pytest.raises(InvalidInput, match=r"^ROUTINES_URI: .* 'routines_url'"):
        routines().settings.load()


@pytest.mark.parametrize(
    ("conf", "message"),
    [
        ({"routines_lease": "soon"}, "^routines_lease: "),
        ({"routines_namepsace": "eu"}, "^routines_namepsace: not a setting; .* 'routines_namespace'"),
        ({"routines_flow_limit": 0}, "^routines_flow_limit: "),
        ({"routines_aliases": "fortnightly"}, "^routines_aliases: "),
        ({"routines_url": "https://:hunter2@example.test"}, "^routines_url: "),
        ({"routines_url": "redis://:hunter2@127.0.0.1:port"}, "^routines_url: "),
        ({"routines_url": "redis://:hunter2@127.0.0.1?db=3"}, "^routines_url: .* an option"),
        ({"broker": "redis://:hunter2@127.0.0.1/zero"}, "^broker_url: "),
        ({"broker": "amqp://127.0.0.1"}, "^routines_url: is required"),
    ],
)
def test_a_bad_setting_is_named(conf, message):
    with pytest.raises(InvalidInput, match=message) as caught:
        routines(**conf).store.link.now()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("conf", "namespace"),
    [
        ({}, "celery"),
        ({"task_default_queue": "shop", "broker_transport_options": {"global_keyprefix": "eu:"}}, "eu:shop"),
        ({"task_default_queue": "shop", "routines_namespace": "mine"}, "mine"),
    ],
)
def test_the_namespace_follows_what_already_separates_apps(conf, namespace):
    assert routines(**conf).store.namespace == namespace


def test_an_app_adds_aliases_and_gives_cron_its_zone(make_shop):
    rt = make_shop(routines_aliases={"Fortnightly": "2w"}, timezone="Asia/Tokyo").rt
    rt.flows.save("a", every="fortnightly", steps=["note"])
    rt.flows.save("b", cron="0 10 * * *", steps=["note"])
    assert (rt.get("flow-a").schedule, rt.get("flow-b").next_run) == ("every 14 days", at("01:00"))


def test_a_redis_that_lacks_a_needed_command_is_named_too_old(tmp_path):
    with (
        RedisServer(tmp_path, "--rename-command", "ZMSCORE", "") as server,
        pytest.raises(RoutinesError, match="too old"),
    ):
        routines(server.url).store.link.now()


def test_a_mistake_in_the_settings_is_not_blamed_on_a_schedule():
    rt = routines(routines_leese=3)
    assert rt.app.conf.routines_leese  # Once Celery has loaded its settings, a schedule is checked at once.
    with pytest.raises(InvalidInput, match=r"did you mean 'routines_lease'\?$"):
        rt.system("digest", every="daily")(lambda job: None)
