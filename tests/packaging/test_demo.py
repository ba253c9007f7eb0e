"""`bitrec demo` from its second run on. The first only adds `simulate` and `train` before it."""

import shlex
import shutil
import socket
import subprocess
from itertools import takewhile

import httpx

from tests.support.redis import HOST
from tests.support.service import BITREC, bitrec, environment


def test_it_keeps_to_its_folder_and_its_curl_lines_work(tmp_path, shop, model_folder):
    folder = tmp_path / "bitrec-demo"
    shutil.copytree(model_folder, folder / "model")
    shop.events.head(2_000).write_parquet(folder / "events.parquet")
    shop.items.write_parquet(folder / "items.parquet")
    real_service = {
        "BITREC_REDIS": f"unix://{tmp_path}/real.sock",
        "BITREC_ARCHIVE": str(tmp_path / "real-archive"),
        "BITREC_HOST": "0.0.0.0",
        "BITREC_API_KEY": "real-key",
    }
    command, env = [*BITREC, "demo", "--port", "0"], environment(real_service)
    with subprocess.Popen(
        command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            lines = list(takewhile(lambda line: "Ctrl-C" not in line, map(str.strip, demo.stdout)))
            [console] = [line for line in lines if line.startswith(f"http://{HOST}:")]
            post, get = (shlex.split(line) for line in lines if line.startswith("curl"))
            with httpx.Client(headers=[post[3].split(": ")], trust_env=False) as http:
                assert "BITRec console" in http.get(console).text
                for reply in (http.post(post[1], content=post[-1]), http.get(get[1])):
                    assert {"title", "category"} <= reply.json()["items"][0].keys()
        finally:
            demo.terminate()
    assert demo.returncode == 0
    assert list(tmp_path.iterdir()) == [folder]


def test_a_busy_port_is_refused_before_any_work(tmp_path):
    with socket.create_server((HOST, 0)) as taken:
        result = bitrec("demo", "--port", taken.getsockname()[1], cwd=tmp_path)
    assert result.returncode == 2
    assert "--port" in result.stderr
    assert list(tmp_path.iterdir()) == []
