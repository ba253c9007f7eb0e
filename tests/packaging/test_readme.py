"""The README's examples, run as they are printed, on a small simulated shop."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.redis import HOST, free_port, wait_until
from tests.support.service import environment

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def test_the_examples_run(tmp_path, shop):
    shop.events.head(4_000).write_csv(tmp_path / "events.csv")
    shop.items.write_csv(tmp_path / "items.csv")
    port, path = free_port(), f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = environment({"BITREC_PORT": str(port), "PATH": path, "no_proxy": "*"})

    def run(line):
        line = line.replace("localhost:8000", f"{HOST}:{port}")
        return subprocess.run(line, shell=True, cwd=tmp_path, env=env, capture_output=True)

    def succeed(line):
        done = run(line)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    # `make` runs this very test, and test_wheel.py covers `pip`.
    lines = [
        line for line in "".join(blocks("sh")).splitlines() if line.startswith(("bitrec", "curl"))
    ]
    first_curl, *lines = lines
    serve = next(n for n, line in enumerate(lines) if line.startswith("bitrec serve"))
    for line in lines[:serve]:
        succeed(line)
    with subprocess.Popen(f"exec {lines[serve]}", shell=True, cwd=tmp_path, env=env) as server:
        try:
            wait_until(lambda: not run("curl -f localhost:8000/health/ready").returncode, 120)
            (shown,), reply = map(json.loads, blocks("json")), json.loads(succeed(first_curl))
            assert shown.keys() <= reply.keys()
            assert len(reply["items"]) == len(shown["items"])
            for line in lines[serve + 1 :]:
                if line.startswith("bitrec rollback"):  # too little is new for `retrain` to publish
                    succeed("bitrec train events.csv --arch gnmr --out next && bitrec publish next")
                output = succeed(line)
                assert not line.startswith("curl") or json.loads(output)["source"] == "model"
        finally:
            server.terminate()
    (tmp_path / "example.py").write_text(*blocks("python"))
    assert succeed("python example.py").count("'reason'") == 5


def test_links_between_the_docs_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in slugs, (page, name, anchor)
