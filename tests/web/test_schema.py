"""Schemathesis against the OpenAPI document."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.web.shop import TOKEN, bearer

# Well-formed input may still be refused (a cron expression is any string), so acceptance is not checked.
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
VALID_BODIES = {"routines": {"task": "shop.report", "every": "hourly"}, "flows": {"steps": ["fetch"]}}


@pytest.mark.slow
def test_the_api_keeps_to_its_schema(web_app, client, rt, clock):
    schema = schemathesis.openapi.from_dict(web_app.openapi())
    schema.app = web_app
    statuses = set()
    for operation in (result.ok() for result in schema.get_all_operations()):
        rt.agents.save_many(["warm", "bob"])
        rt.register("warm", "shop.report", every="hourly")
        rt.flows.save("warm", steps=["fetch", "fail"])
        rt.backlogs.push("warm", ["cold"])
        known = rt.flows.run("warm") if "/jobs" in operation.path else "warm"
        clock.advance()
        cases = st.one_of(
            [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
        )
        statuses |= exercise(cases, known)
    assert {200, 202, 404, 422} <= statuses


def exercise(cases, known):
    statuses = set()

    @settings(max_examples=150, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(cases, st.booleans())
    def call(case, is_random):
        # Left to chance, hardly any id would exist, and hardly any body would get past its first field.
        if not is_random:
            case.path_parameters = dict.fromkeys(case.path_parameters or (), known)
            if case.method == "PUT" and isinstance(case.body, dict):
                case.body = case.body | VALID_BODIES.get(case.path.split("/")[2], {}) | {"id": known}
        statuses.add(case.call_and_validate(headers=bearer(TOKEN), checks=CHECKS).status_code)

    call()
    return statuses
