"""The docs' commands: Gym starts its own agents and our resources server, and collects rollouts."""

import base64
import json
import secrets
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil
import pytest
from nemo_gym.base_resources_server import BaseRunRequest

from tests.client.integrations.samples import INVALID_CAUSE, INVALID_ROW, SAMPLES
from tests.support.servers import wait_until
from tests.support.shared import read_jsonl
from tests.trainers.gym_replies import make_response
from tests.trainers.recipes import COMPLETION_TOKENS, commands
from tests.trainers.tables import perfect_answer

PROGRAMS = Path(sys.executable).parent
AGENTS = {
    **{task: f"sav_{task}_tracks_agent" for task in ("pt", "box", "ref")},
    "qwen": "sav_box_tracks_agent",
    "temporal": "temporal_agent",
    "plug-in": "math_with_judge_simple_agent",
    "mcqa": "mcqa_simple_agent",
    "math": "math_with_judge_simple_agent",
    "numeric": "math_with_judge_simple_agent",
    "string_match": "string_match_simple_agent",
}
SERVER_FOLDERS = (
    "resources_servers/trackscore",
    "responses_api_agents/simple_agent",
    "responses_api_models/openai_model",
    "environment_servers/legacy_agent",
)
# The network namespace is ours alone, so any port is free.
RAY_PORT = 6379


def is_jpeg(url):
    kind, _, contents = url.partition(",")
    return kind == "data:image/jpeg;base64" and base64.b64decode(contents).startswith(b"\xff\xd8")


class Parrot(BaseHTTPRequestHandler):
    """A model that answers with the last message of its prompt. As vLLM does, it refuses bare paths."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        contents = [message["content"] for message in request["input"]]
        parts = [part for content in contents if isinstance(content, list) for part in content]
        if not all(is_jpeg(part["image_url"]) for part in parts if part["type"] == "input_image"):
            status, reply = 400, {"error": {"message": "a picture must be a URL"}}
        elif request.get("max_output_tokens") != COMPLETION_TOKENS:
            status, reply = 400, {"error": {"message": "the recipe's limit did not arrive"}}
        else:
            status, reply = 200, make_response(contents[-1])
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def running(command, *, ready):
    log = Path(f"{command[0]}.log")
    with log.open("w") as output:
        process = psutil.Popen([PROGRAMS / command[0], *command[1:]], stdout=output, stderr=output)
    try:
        wait_until(lambda: ready in log.read_text() or process.poll() is not None, 600)
        assert process.poll() is None
        yield
    finally:
        print(log.read_text())
        with suppress(psutil.NoSuchProcess):
            for member in (process, *process.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


@pytest.fixture
def model_settings():
    with ThreadingHTTPServer(("127.0.0.1", 0), Parrot) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        yield [
            "--model=scripted",
            f"--model-url=http://127.0.0.1:{model.server_port}/v1",
            "--model-api-key=none",
        ]
        model.shutdown()


@pytest.fixture
def ray_settings(monkeypatch):
    """Gym would start a Ray of its own, with the dashboard on."""
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        start = f"ray start --head --block --node-ip-address=127.0.0.1 --port={RAY_PORT} --temp-dir={folder}"
        quiet = "--include-dashboard=false --disable-usage-stats --num-cpus=0 --object-store-memory=80000000"
        with running(f"{start} {quiet}".split(), ready="Ray runtime started"):
            yield [f"++ray_head_node_address=127.0.0.1:{RAY_PORT}"]


@pytest.fixture
def venv_settings(tmp_path):
    """There is no network to install from, so every server runs in this environment."""
    for folder in SERVER_FOLDERS:
        programs = tmp_path / "venvs" / folder / ".venv/bin"
        programs.mkdir(parents=True)
        (programs / "python").symlink_to(sys.executable)
        (programs / "activate").touch()
    return ["++skip_venv_if_present=true", f"++uv_venv_dir={tmp_path}/venvs"]


def saying(row, text):
    prompt = row.get("responses_create_params", {"input": []})["input"]
    return {**row, "responses_create_params": {"input": [*prompt, {"role": "user", "content": text}]}}


@pytest.mark.timeout(900)
def test_gym_collects_rollouts_under_every_agent_name(
    server, build, monkeypatch, model_settings, ray_settings, venv_settings
):
    build("--format gym-eval")
    rows = [{**saying(row, perfect_answer(row)), "expected": 1} for row in read_jsonl("eval.jsonl")]
    assert "input_image" in str(rows)
    for sample in SAMPLES:
        row = {**sample.row, "agent_ref": {"type": "responses_api_agents", "name": AGENTS[sample.name]}}
        if sample.name not in ("math", "plug-in"):
            row.pop("verifier", None)
        rows += [{**saying(row, text), "expected": reward} for text, reward in sample.rewards.items()]
    rows.append({**saying(INVALID_ROW, "?"), "agent_ref": {"name": AGENTS["box"]}, "expected": None})
    Path("eval.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    (_, variable), start, collect = commands("NeMo Gym", server.target)
    monkeypatch.setenv(*variable.split("="))
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    monkeypatch.delenv("TRACKSCORE_TARGET")
    for name in ("temporal", "mcqa", "math_with_judge", "string_match"):
        start += [f"--resources-server=trackscore/{name}"]
        start += [f"++{name}.resources_servers.trackscore.client.target={server.target}"]
    start += ["++sav_tracks.resources_servers.trackscore.num_workers=2"]
    with running([*start, *model_settings, *ray_settings, *venv_settings], ready="servers ready!"):
        subprocess.run([PROGRAMS / collect[0], *collect[1:]], check=True, timeout=600)

    rollouts = read_jsonl("rollouts.jsonl")
    assert len(rollouts) == 2 * len(rows)
    for rollout in rollouts:
        if rollout["expected"] is None:
            assert rollout["mask_sample"] and INVALID_CAUSE in rollout["failure_reason"]
            assert rollout["instance_config"] == {"mask_sample": True}
        else:
            assert (rollout["reward"], rollout["mask_sample"]) == (rollout["expected"], False)
    metrics = json.loads(Path("rollouts_aggregate_metrics.json").read_text())
    key_metrics = {entry["agent_ref"]["name"]: entry["key_metrics"] for entry in metrics}
    assert key_metrics.keys() == set(AGENTS.values())
    assert key_metrics[AGENTS["ref"]]["pass@1[avg-of-2]/reward"] == 50


@pytest.mark.parametrize(
    ("line", "file", "status"), [("train.jsonl", "train.jsonl", 400), ("gym-eval", "eval.jsonl", 200)]
)
def test_the_model_takes_only_the_layout_without_paths(build, model_settings, line, file, status):
    build(line)
    row = BaseRunRequest.model_validate(saying(read_jsonl(file)[0], "?"))
    request = row.responses_create_params.model_dump(exclude_unset=True)
    url = model_settings[1].removeprefix("--model-url=") + "/responses"
    assert (
        httpx.post(url, json=request | {"max_output_tokens": COMPLETION_TOKENS}, timeout=60).status_code
        == status
    )
