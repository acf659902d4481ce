"""The benchmarks run at a tiny size. Their times mean nothing here, so only what they count is checked."""

import re
import subprocess
import sys
from contextlib import nullcontext

import pytest

from benchmarks import measures, viewer
from benchmarks.servers import running
from benchmarks.steps import expressible, format_step, text_step
from tests.support.shared import ROOT
from trackscore._rows.video import CHOICES
from trackscore_tools.demo.synthetic import Shape

PLAN = measures.Plan(workers=1, rounds=1, shrink=32)
# The first cells of each line below a table's heading.
TABLES = {
    "scaling": [["groups"], ["frames"], ["objects"], ["mask height and width"], ["completion length"]],
    "steps": [["typical", "64"], ["crowded", "16"], ["mixed", "64"]],
    "options": [["typical"], ["crowded"]],
    "formats": [[name] for name in CHOICES["answer_format"]],
    "latency": [["typical"], ["crowded"]],
    "text": [["temporal"], ["mcqa"], ["math"], ["string_match"]],
    "parts": [["a span in glue"], ["a span on its line"], ["fenced boxes"]],
    "judge": [["one stream"], ["AsyncClient calls"], ["ScoreBatch calls"]],
    "sums": [["math", "8"], ["math", "1"], ["numeric", "8"], ["numeric", "1"]],
    "endurance": [["192"], ["384"], ["576"], ["768"], ["960"]],
}


def test_every_section_gives_its_table(monkeypatch):
    assert TABLES.keys() == measures.SECTIONS.keys()
    with running(1) as real, running(1, scoring=False) as idle:
        monkeypatch.setattr(
            measures, "running", lambda _, scoring=True: nullcontext(real if scoring else idle)
        )
        # `scaling` goes first, since it needs a server whose memory has yet to grow.
        for name, starts in TABLES.items():
            heading, *lines = measures.SECTIONS[name](PLAN)
            if name == "sums" and heading[0].startswith("not run"):
                continue
            assert [line[: len(starts[0])] for line in lines] == starts
            for line in lines:
                assert len(line) == len(heading)
                assert all(re.fullmatch(r"[\d,.]+|-", cell) for cell in line[1:]), line


@pytest.mark.parametrize("verifier", ["temporal", "mcqa", "math", "string_match"])
def test_the_timed_text_steps_have_right_and_wrong_answers(client, verifier):
    scores = [score for group in client.score_groups(text_step(verifier, 8)) for score in group]
    assert all(score.format_ok for score in scores)
    assert 0.35 < sum(score.reward == 1 for score in scores) / len(scores) < 0.65


@pytest.mark.parametrize("name", CHOICES["answer_format"])
def test_each_format_is_timed_on_answers_that_earn_what_they_do_as_tracks(client, name):
    shape = expressible(Shape(groups=6), name)
    own, as_tracks = (
        [score.reward for group in client.score_groups(format_step(shape, chosen)) for score in group]
        for chosen in (name, "tracks")
    )
    assert sum(own) / len(own) == pytest.approx(sum(as_tracks) / len(own), abs=0.1)
    assert sum(own) > 0


def test_the_command_prints_the_section_that_is_asked_for():
    command = [sys.executable, "-m", "benchmarks", "--quick", "--workers=1", "--only=options"]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    assert re.findall(r"^(\w+): ", output, re.M) == ["options"]
    assert re.findall(r"^(\w+)(?: +\d+\.\d\d){3}$", output, re.M) == ["typical", "crowded"]


def test_the_viewers_benchmark_finds_the_rollouts_that_it_recorded(tmp_path):
    assert viewer.record(str(tmp_path), 50) == 64
    found = {request: count for request, _, count in viewer.measure(str(tmp_path), 64)}
    assert found["(indexing)"] == found["rollouts?"] == found["rollouts?sort=reward"] == "64"
    assert found["(reopening, to the overview)"] == "64"
    assert found["rollouts?id=follow+each+object"] == "64"
    assert found["rollouts?step=1"] == found["rollouts?text=unheard"] == "0"
