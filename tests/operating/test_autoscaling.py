"""The manual's recipe for KEDA."""

import shutil
import subprocess

import pytest
import yaml

from tests.test_docs import examples

(RECIPE,) = (yaml.safe_load(text)["spec"] for text in examples("kubernetes.md", "yaml") if "keda.sh" in text)
TRIGGER = RECIPE["triggers"][0]["metadata"]
QUEUE = {'routines_queue_demand{queue="celery"}': 5, 'routines_queue_running{queue="celery"}': 2}


def test_no_answer_is_an_error_that_keeps_the_workers():
    assert TRIGGER["ignoreNullValues"] == "false"
    assert (RECIPE["fallback"]["replicas"] > 0, RECIPE["fallback"]["behavior"]) == (
        True,
        "currentReplicasIfHigher",
    )


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
@pytest.mark.parametrize(
    ("series", "answers"),
    [
        ({"routines_store_up": 1, **QUEUE}, [7]),
        ({"routines_store_up": 1}, [0]),
        ({"routines_store_up": 0}, []),
        ({}, []),
    ],
)
def test_the_query_answers_only_while_the_store_is_seen(tmp_path, series, answers):
    samples = [{"labels": "{}", "value": value} for value in answers]
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": str(value)} for name, value in series.items()],
        "promql_expr_test": [{"expr": TRIGGER["query"], "eval_time": "0m", "exp_samples": samples}],
    }
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [case]}))

    subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], check=True)
