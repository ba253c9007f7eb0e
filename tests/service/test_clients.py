"""The OpenAPI description and the load test, each run against the service by its own tool."""

import json
import re
import subprocess
import sys
from pathlib import Path

from tests.service.helpers import ok
from tests.support.service import environment

LOCUSTFILE = Path(__file__).parents[2] / "loadtest" / "locustfile.py"


def tool(name, *args, cwd, env=None):
    command = [Path(sys.executable).with_name(name), *map(str, args)]
    return subprocess.run(command, cwd=cwd, env=environment(env), capture_output=True, text=True)


def test_every_route_has_examples(http):
    for path, operations in ok(http.get("/openapi.json"))["paths"].items():
        for operation in operations.values():
            [reply] = operation["responses"]["200"]["content"].values()
            assert reply["example"], path
            if body := operation.get("requestBody"):
                [content] = body["content"].values()
                assert content.get("examples") or content["schema"]["examples"], path


def test_the_docs_page_loads_nothing_from_elsewhere(http):
    links = re.findall(r'(?:src|href)="([^"]+)"', http.get("/docs").text)
    assert links
    assert all(link.startswith("/docs/") and http.get(link).is_success for link in links)


def test_schemathesis_finds_no_5xx_and_no_undescribed_reply(fleet, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    options = ["--checks", checks, "--phases", "examples,fuzzing", "--max-examples", 10]
    options += ["--seed", 0, "--header", "Authorization: Bearer the-admin-key"]
    done = tool("schemathesis", "run", f"{fleet.url}/openapi.json", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stdout[-5000:]


def test_locusts_shoppers_get_good_answers(fleet, tmp_path):
    options = ["--headless", "--json", "-u", 4, "-r", 4, "-t", "2s", "--think", 0.01]
    env = {"BITREC_API_KEY": "the-api-key"}
    done = tool("locust", "-f", LOCUSTFILE, "-H", fleet.url, *options, cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    stats = {row["name"]: row for row in json.loads(done.stdout)}
    assert stats["/events"]["num_requests"] > 0
    assert not any(row["num_failures"] for row in stats.values())
