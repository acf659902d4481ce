"""docs/guides/own-data.md with the real SmolVLM2, and `make_row` with real tensors."""

import json
import subprocess
import sysconfig
from statistics import fmean

import pytest

from tests.models.conftest import follow
from tests.support.recordings import groups_in
from tests.support.servers import SERVER_PYTHON


# Only against a hang: a busy machine may take many times the usual minute.
@pytest.mark.timeout(1200)
def test_the_guide_goes_from_clips_and_an_export_to_a_step_of_trl(tmp_path):
    follow("own-data.md", tmp_path, "cvat")
    log = (tmp_path / "log").read_text()
    assert "warning: pictures are missing" not in log and "[<Score 0." in log
    assert "data:image/" in (tmp_path / "answers.html").read_text()
    state = json.loads((tmp_path / "tuned/trainer_state.json").read_text())
    step = state["log_history"][0]
    assert (state["global_step"], step["trackscore/masked"]) == (1, 0) and step["completions/mean_length"] > 0
    ((group, _),) = groups_in(tmp_path / "run")
    assert [score.HasField("reward") for score in group.scores] == [True, True]
    assert step["rewards/trackscore/mean"] == pytest.approx(fmean(s.reward for s in group.scores), abs=1e-6)


def test_tensors_give_the_rows_that_lists_do():
    # Neither environment has both torch and the server's packages.
    program = f"""
import sys
sys.path.append({sysconfig.get_path("purelib")!r})
import torch
from trackscore import make_row

mask = torch.zeros(48, 80, dtype=torch.bool)
mask[8:20, 30:50] = True
box = torch.tensor([8.0, 12, 24, 24], requires_grad=True)
for tensor in (mask, mask.bfloat16(), box, box.long()):
    own, plain = (make_row({{1: {{1: truth}}}}, size=(80, 48)) for truth in (tensor, tensor.tolist()))
    assert own == plain and own["objects"][0]["targets"][0]["visible"]
assert make_row({{torch.tensor(7): {{torch.tensor(3): box}}}}, size=(80, 48))["objects"][0]["id"] == 7
"""
    subprocess.run([SERVER_PYTHON, "-c", program], check=True)
