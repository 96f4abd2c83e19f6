"""Flows and agents from a file, and back."""

import pytest

from routines import InvalidInput
from routines.definitions.flow_files import write_document
from tests.core.shop import contents

FILE = """
[[agents]]
id = "ada"
metadata = { plan = "pro", since = 2029-05-01 }

[[agents]]
id = "bob"
active = false

[[flows]]
id = "news"
every = "hourly"
agent = "ada"
label = "Nouvelles du café"
jitter = "1.5s"
queue = "slow"
steps = [{ use = "make", count = 3 }, { use = "note", value = 2030-01-01T09:00:00Z }]

[[flows]]
id = "report"
cron = "H 9 * * mon-fri"
tz = "Asia/Tokyo"
end = 2031-01-01
enabled = false
steps = ["note"]

[[flows]]
id = "launch"
at = 2030-06-01T09:00:00+02:00
steps = ["note"]

[[flows]]
id = 7
steps = ["note"]
"""


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "flows.toml"
    path.write_text(FILE, encoding="utf-8")
    return path


def outcomes(changes):
    return {change.id: change.outcome for change in changes}


def test_a_dry_run_gives_the_plan_and_writes_nothing(shop, rt, store, file):
    shop.hourly("extra")
    shop.hourly("news", every="daily")
    before = contents(store)
    plan = rt.flows.apply_file(file, dry_run=True, prune=True)
    assert contents(store) == before
    assert outcomes(plan) == dict.fromkeys(["ada", "bob", "report", "launch", "7"], "created") | {
        "news": "rescheduled",
        "extra": "deleted",
    }
    assert rt.flows.apply_file(file, prune=True) == plan
    assert [flow.id for flow in rt.flows.list()] == ["7", "launch", "news", "report"]


def test_other_flows_and_routines_stay_unless_pruned(shop, rt, file):
    shop.hourly("extra")
    rt.register("own", "shop.report", every=60)
    rt.flows.apply_file(file)
    assert rt.flows.get("extra")
    with pytest.raises(InvalidInput, match="pruning would delete every flow"):
        rt.flows.apply({"agents": []}, prune=True)
    rt.flows.apply_file(file, prune=True)
    assert (rt.get("flow-extra"), rt.get("own").status) == (None, "active")


@pytest.mark.parametrize("format", ["toml", "json"])
def test_an_export_round_trips_even_into_an_app_in_another_zone(make_shop, rt, file, format):
    rt.flows.apply_file(file)
    exported = file.with_name(f"export.{format}")
    exported.write_text(write_document(rt.flows.export(), format), encoding="utf-8")
    assert set(outcomes(rt.flows.apply_file(exported, prune=True)).values()) == {"unchanged"}
    other = make_shop(routines_namespace="other", timezone="America/Lima").rt
    other.flows.apply_file(exported)
    assert other.flows.export() == rt.flows.export()


def test_a_file_saved_on_windows_is_the_same_file(rt, file):
    rt.flows.apply_file(file)
    windows = file.with_name("FLOWS2.TOML")
    windows.write_bytes(FILE.replace("\n", " \r\n").encode("utf-8-sig"))
    assert set(outcomes(rt.flows.apply_file(windows)).values()) == {"unchanged"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.toml", FILE + '[[flows]]\nid = "news"\nsteps = ["note"]', r"^id: given twice \(in flow 'news'\)"),
        ("a.toml", FILE + '[[agents]]\nid = "ada"', "^id: 'ada' is given twice"),
        ("a.toml", FILE.replace('agent = "ada"', 'agent = "adda"'), "^agent: .* did you mean 'ada'"),
        ("a.toml", FILE.replace("[[flows]]", "[[flow]]"), "did you mean 'flows'"),
        ("a.toml", '[flows]\nid = "a"', r"\[\[flows\]\]"),
        ("a.toml", FILE + "id = ", "^file: "),
        ("a.json", '{"flows": [], "flows": []}', "'flows' is given twice"),
        ("a.json", '{"flows": [3]}', "in flow number 1"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.yaml", "", "must end in .toml or .json"),
    ],
    ids=range(10),
)
def test_one_mistake_in_a_file_stores_none_of_it(rt, store, tmp_path, name, text, message):
    before = contents(store)
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(InvalidInput, match=message) as caught:
        rt.flows.apply_file(tmp_path / name)
    assert "\n" not in str(caught.value)
    assert contents(store) == before
