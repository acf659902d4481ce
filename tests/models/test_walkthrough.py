"""docs/guides/walkthrough.md with the real SmolVLM2. The `walked` fixture runs it once."""

import json
import math
import os
import re
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import pytest
from PIL import Image
from safetensors import safe_open

from tests.models.conftest import PHOTOGRAPH
from tests.support.recordings import groups_in
from tests.support.servers import TRACKSCORE, wait_until
from tests.support.shared import read_jsonl

# Only against a hang: a busy machine may take many times the usual five minutes.
pytestmark = pytest.mark.timeout(2400)


def logged(folder):
    """What a trainer logged for its one step."""
    state = json.loads((folder / "trainer_state.json").read_text())
    assert state["global_step"] == 1
    return state["log_history"][0]


def test_eval_gets_an_answer_to_each_held_out_row_from_both_checkpoints(walked):
    for model in ("base", "tuned"):
        lines = read_jsonl(walked / f"{model}.jsonl")
        assert [line["extra_info"]["source_id"] for line in lines] == ["sav_val_0:pt:0", "sav_val_1:pt:0"]
        for line in lines:
            assert line["eval"]["model"] == model
            assert line["completion"].strip() and line["finish_reason"] in ("stop", "length")


def test_an_sft_step_changes_the_weights_that_read_pictures(walked):
    step = logged(walked / "warm")
    assert 0 < step["loss"] < 10 and 0 < step["grad_norm"] < math.inf
    name = "model.vision_model.embeddings.patch_embedding.weight"
    before, after = (
        safe_open(walked / model / "model.safetensors", "pt").get_tensor(name) for model in ("base", "warm")
    )
    assert not before.equal(after)


def test_a_grpo_step_gets_its_rewards_from_the_server(walked):
    step = logged(walked / "tuned")
    assert step["trackscore/masked"] == 0
    # One step of training earns next to nothing, so the rewards are compared with the recorded ones.
    scores = [score for group, _ in groups_in(walked / "run") for score in group.scores]
    assert [score.HasField("reward") for score in scores] == [True, True]
    assert step["rewards/trackscore/mean"] == pytest.approx(fmean(s.reward for s in scores), abs=1e-6)
    assert step["trackscore/format_ok"] == fmean(score.format_ok for score in scores)
    assert step["completions/mean_length"] > 0


def test_the_checkpoints_are_compared_and_the_report_has_the_frames(walked):
    log = (walked / "log").read_text()
    assert re.search(r"^all +2 +2( +[-+]?\d\.\d{4}){4} to ", log, re.M)
    assert "unpaired rows, left out: 0 only in A, 0 only in B" in log
    assert "data:image/" in (walked / "tuned.html").read_text()


def test_the_served_model_sees_the_pictures_that_eval_sends(walked, tmp_path):
    Image.new("RGB", (64, 64), "red").save(tmp_path / "red.png")
    Image.new("RGB", (64, 64), "blue").save(tmp_path / "blue.png")
    colour, subject = "What colour is this? Answer in one word.", "What is in this picture? Answer briefly."
    asked = [("red.png", colour), ("blue.png", colour), (PHOTOGRAPH, subject)]
    rows = [
        {
            "verifier": "numeric",
            "expected_answer": "1",
            "prompt": f"<image>{question}",
            "images": [str(picture)],
        }
        for picture, question in asked
    ]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def is_up():
        assert server.poll() is None
        with suppress(OSError), urllib.request.urlopen("http://127.0.0.1:8001/health"):
            return True

    serve = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        "base",
        "--device=cpu",
        "--dtype=float32",
    ]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with subprocess.Popen([*serve, "--host=127.0.0.1", "--port=8001"], cwd=walked, env=environment) as server:
        try:
            wait_until(is_up, 900)
            flags = [
                "rows.jsonl",
                "--endpoint=http://127.0.0.1:8001/v1",
                "--max-tokens=12",
                "--temperature=0",
            ]
            command = [*TRACKSCORE, "eval", *flags, "--concurrency=1", "--model=base", "-o", "out.jsonl"]
            subprocess.run(command, cwd=tmp_path, check=True)
            command = [*TRACKSCORE, "eval", *flags, "--model=other", "-o", "wrong.jsonl"]
            wrong = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        finally:
            server.kill()
    red, blue, portrait = (line["completion"].lower() for line in read_jsonl(tmp_path / "out.jsonl"))
    assert "red" in red and "blue" in blue
    assert re.search("man|person|people|uniform|officer|military", portrait)
    assert wrong.returncode == 3 and "HTTP 400" in wrong.stderr
