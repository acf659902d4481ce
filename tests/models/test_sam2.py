"""The example that goes from a policy's answers, through the real SAM 2, to J&F."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.servers import SERVER_PYTHON, run_cli
from tests.support.shared import ROOT

# Only against a hang.
pytestmark = pytest.mark.timeout(900)


def test_a_good_prompt_gets_good_masks_in_both_frames_and_a_lost_answer_counts_as_0(tmp_path):
    rng, (ys, xs) = np.random.default_rng(0), np.mgrid[:120, :200]
    for frame in range(2):
        ball = np.hypot(xs - 60 - 12 * frame, ys - 50) < 25
        picture = np.where(ball[..., None], [220, 40, 30], [60, 130, 70]) + rng.integers(
            -20, 20, (120, 200, 3)
        )
        for name, pixels in (
            (f"JPEGImages/v/{frame:05d}.jpg", picture),
            (f"Annotations/v/{frame:05d}.png", ball * 255),
        ):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / name)
    listed = {"v": {"expressions": {"0": {"exp": "the ball", "obj_id": 1}}}}
    (tmp_path / "meta_expressions.json").write_text(json.dumps({"videos": listed}))
    row = json.loads(
        run_cli("build", "davis", tmp_path, "--whole", "--task=seg", "--answer-format=boxes").stdout
    )
    # On the last frame, so that the mask has to be carried backwards.
    prompt = {
        "time": row["frame_times"][1]["seconds"],
        "boxes": [235, 210, 485, 625],
        "positive_points": [[360, 420]],
    }
    answers = tmp_path / "answers.jsonl"
    answers.write_text(json.dumps({**row, "completions": [json.dumps(prompt), "I cannot tell."]}))

    program = Path(SERVER_PYTHON).with_name("trackscore")
    command = [
        sys.executable,
        "-m",
        "examples.sam2",
        answers,
        f"--output={tmp_path}",
        f"--trackscore={program}",
    ]
    subprocess.run(command, cwd=ROOT, check=True)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert 0.9 / 2 < summary["tasks"]["tracks/mask"]["j&f"] <= 1 / 2
    assert summary["counts"]["tasks"]["tracks/mask"]["missing"] == 1
