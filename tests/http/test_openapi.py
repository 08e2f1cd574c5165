"""The server against its own OpenAPI document."""

from pathlib import Path

import hypothesis
import pytest
import schemathesis
from jsonschema import Draft202012Validator
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks
from support.server import TOKEN, serving

from giveway import operations

FLOWS = Path(__file__).with_name("served_flows.py").read_text()
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
# Random names and ids would nearly always be a 404.
REAL = {"project": "default", "flow": "echo", "run_id": 1, "task_id": 1}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """A server of its own, since random requests change anything. It has one of everything."""
    folder = tmp_path_factory.mktemp("fuzzed")
    with serving(folder, str(folder / "giveway.db"), FLOWS) as server:
        api = server.api
        api.reaches(api.start("asks"), "needs_you")
        api.reaches(api.start("importer"), "done")
        api.ok("PUT", "/projects/default/schedules/echo", {"flow": "echo", "cron": "@yearly"})
        note = api.post("/api/files?name=note", content=b"note").json()
        operations.files.attach(server.site.app.client, 2, None, [note])
        task = api.ok("POST", "/projects/default/tasks", {"title": "a", "flow": "echo"})["id"]
        api.ok("POST", "/projects/default/tasks", {"title": "b", "blocks": [task]})
        api.ok("POST", f"/tasks/{task}/dispatch")
        api.ok("POST", f"/tasks/{task}/comments", {"text": "a"})
        api.ok("PUT", "/projects/default/state/echo", {"value": 1})
        api.ok("POST", "/projects/default/signals", {"name": "early", "value": 1})
        yield api


def test_answers_have_exactly_the_documented_fields(api):
    document = api.ok("GET", "/openapi.json")
    for shape in document["components"]["schemas"].values():
        shape["additionalProperties"] = False
    for path, methods in document["paths"].items():
        if "get" not in methods or path in ("/api/events", "/api/runs/{run_id}/files/{name}"):
            continue
        shape = methods["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        validator = Draft202012Validator({**shape, "components": document["components"]})
        answers = [api.get(path.format(**REAL | {"run_id": n}, name="echo")).json() for n in (1, 2)]
        assert any(answer.get("items") != [] for answer in answers), path
        for answer in answers:
            assert [error.message for error in validator.iter_errors(answer)] == [], path


def test_generated_requests_cause_no_server_error(api):
    schema = schemathesis.openapi.from_dict(api.ok("GET", "/openapi.json"))
    calls = [found.ok() for found in schema.exclude(path="/api/events").get_all_operations()]
    statuses = set()

    def fuzz(call, mode):
        @hypothesis.settings(
            max_examples=5,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(call.as_strategy(generation_mode=mode), hypothesis.strategies.booleans())
        def send(case, as_generated):
            if not as_generated:
                case.path_parameters |= {k: v for k, v in REAL.items() if k in case.path_parameters}
            headers = {"Authorization": f"Bearer {TOKEN}"}
            answer = case.call(base_url=str(api.base_url), headers=headers)
            case.validate_response(answer, checks=CHECKS)
            statuses.add(answer.status_code)

        send()

    for call in calls:
        fuzz(call, schemathesis.GenerationMode.POSITIVE)
        if call.body and call.path.startswith("/api"):  # no body is wrong for a webhook
            fuzz(call, schemathesis.GenerationMode.NEGATIVE)
    assert statuses >= {200, 201, 404, 422}
