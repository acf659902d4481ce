import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image

from examples.grpo.policy import HIDDEN, read_answer, write_answers
from tests.support.servers import SERVER_PYTHON, run_cli
from tests.support.shared import ROOT, read_jsonl

# Only against a hang. The runs are seeded and counted in steps, so a busy machine changes no result.
pytestmark = pytest.mark.timeout(1800)


def run(module, folder, *flags):
    program = Path(SERVER_PYTHON).with_name("trackscore")
    command = [sys.executable, "-m", module, f"--output={folder}", f"--trackscore={program}", *flags]
    return subprocess.check_output(command, cwd=ROOT, text=True)


def test_every_choice_is_read_back_from_its_answer():
    choices = torch.arange(HIDDEN + 1)
    ((text,),) = write_answers(choices[None, :, None])
    assert read_answer(text) == choices.tolist()


def test_grpo_raises_the_held_out_reward_and_other_pictures_bring_it_down_to_chance(tmp_path):
    printed = run("examples.grpo", tmp_path, "--videos=400", "--steps=100")
    figures = json.loads((tmp_path / "curve.json").read_text())
    before, *_, after = figures["curve"]
    assert after["reward"] > max(before["reward"] + 0.25, 0.7)
    assert after["control"] < figures["chance"] + 0.05 < 0.25
    assert "B is better than A" in printed
    assert re.search(rf"^all .* {after['reward']:.4f} ", printed, re.M)
    assert "data:image/" in (tmp_path / "report.html").read_text()
    assert Image.open(tmp_path / "curve.png").format == "PNG"


def hota_of(rollouts):
    """With one object and one track a rollout, HOTA follows from which frames are hits."""
    association = either = 0
    for line in run_cli("score", rollouts, "--details").stdout.splitlines():
        frames = json.loads(line)["object_scores"][0]["frame_scores"]
        hits = sum(frame["in_mask"] is True for frame in frames)
        claimed_or_true = (
            sum(frame["gt_visible"] + bool(frame["predicted_visible"]) for frame in frames) - hits
        )
        association, either = association + hits**2 / claimed_or_true, either + claimed_or_true
    return (association / either) ** 0.5


def test_the_study_judges_each_rule_by_the_answers_that_it_saves(tmp_path):
    flags = ["--videos=60", "--steps=10", "--seeds=2", "--warm-steps=20"]
    printed = run("examples.grpo.study", tmp_path, *flags)
    gym, idf1 = json.loads((tmp_path / "study.json").read_text())["runs"]
    assert gym["seeds"] != idf1["seeds"]
    for runs in (gym, idf1):
        for seed, (hota, said_hidden, *_) in enumerate(runs["seeds"]):
            lines = read_jsonl(file := tmp_path / f"warm-20-seed-{seed}-{runs['rule']}.jsonl")
            text = "".join(answer for line in lines for answer in line["completions"])
            assert said_hidden == pytest.approx(text.count("false") / text.count("visible"))
            assert hota == pytest.approx(hota_of(file), abs=0.001)
    gain = sum(b[0] - a[0] for a, b in zip(gym["seeds"], idf1["seeds"], strict=True)) / 2
    assert float(re.search(r"`idf1` - `gym` \| (\S+)", printed)[1]) == pytest.approx(gain, abs=0.001)
