import json
import random
import subprocess
import sys
from pathlib import Path

from PIL import Image

from examples.grpo import scenes
from examples.grpo.train import ShuffledReward
from tests.support.servers import SERVER_PYTHON
from tests.support.shared import ROOT

TRAINING, HELD_OUT = scenes.split()


def test_no_held_out_motion_is_trained_on():
    trained, held = ({(s.x, s.y, s.across, s.down) for s in part} for part in (TRAINING, HELD_OUT))
    assert held and not trained & held


def test_only_the_true_path_earns_the_full_reward(client):
    rng = random.Random(0)
    for scene in HELD_OUT:
        right = scenes.answer(scene.path())
        wrong = list({scenes.random_answer(rng) for _ in range(20)} - {right})
        best, *others = client.score(scene.ground_truth(), [right, *wrong])
        assert best.reward == 1
        assert all(score.format_ok and score.reward < 1 for score in others)


def test_the_control_keeps_the_rewards_and_loses_their_order():
    random.seed(0)
    scene = HELD_OUT[0]
    completions = [scenes.answer(scene.path())] * 16 + ["?"] * 16
    rewards = ShuffledReward()(completions=completions, ground_truth=[scene.ground_truth()] * 32)
    assert rewards != sorted(rewards, reverse=True) == [1] * 16 + [0] * 16


def test_a_short_run_starts_at_chance_learns_and_saves_its_curve(tmp_path):
    program = Path(SERVER_PYTHON).with_name("trackscore")
    arguments = ["--steps=120", f"--output={tmp_path}", f"--serve-with={program}"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "examples.grpo", *arguments], cwd=ROOT, text=True
    )
    before, *_, after = json.loads((tmp_path / "seed-0.json").read_text())["curve"]
    assert before["format_ok"] > 0.9
    assert before["reward"] < 0.08 and after["reward"] > 0.2
    assert f"{before['reward']:.3f} before GRPO, {after['reward']:.3f} after" in printed
    assert Image.open(tmp_path / "curves.png").format == "PNG"
