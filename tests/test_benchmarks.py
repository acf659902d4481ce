"""The benchmarks run at a tiny size. Their times mean nothing here, so only what they count is checked."""

import re
import subprocess
import sys
from contextlib import nullcontext

import pytest

from benchmarks import judging, measures, scaling, viewer
from benchmarks.servers import IDLE_WORKER, READING_WORKER, running
from benchmarks.steps import expressible, format_step, text_step, untidy
from tests.support.rows import make_row
from tests.support.shared import ROOT
from trackscore import InvalidRowError
from trackscore._rows.routing import ROUTES
from trackscore._rows.video import CHOICES
from trackscore_tools.demo.synthetic import Shape

PLAN = measures.Plan(workers=1, rounds=1, shrink=32)
# The first cells of each line below a table's heading.
TABLES = {
    "scaling": [["frames"], ["objects"], ["mask height and width"], ["completion length"]],
    "steps": [["typical", "64"], ["untidy", "64"], ["crowded", "16"], ["mixed", "64"]],
    "options": [["typical"], ["crowded"]],
    "formats": [[name] for name in CHOICES["answer_format"]],
    "latency": [["typical"], ["crowded"]],
    "verifiers": [[name] for name in scaling.step_makers(PLAN)],
    "cores": [[name, workers] for name in ("tracks, typical", "tracks, crowded", "mcqa") for workers in "12"],
    "parts": [["a span in glue"], ["a span on its line"], ["fenced boxes"]],
    "judge": [["one stream"], ["AsyncClient calls"], ["ScoreBatch calls"]],
    "sums": [["math", "8"], ["math", "1"], ["numeric", "8"], ["numeric", "1"]],
    "endurance": [["192"], ["384"], ["576"], ["768"], ["960"]],
}


@pytest.fixture(scope="module")
def real():
    with judging.stand_in(0) as endpoint, running(1, judge=endpoint) as server:
        yield server


def test_every_section_gives_its_table(real, monkeypatch):
    assert TABLES.keys() == measures.SECTIONS.keys()
    with running(1, module=IDLE_WORKER) as idle:
        for module in (measures, scaling):
            monkeypatch.setattr(
                module, "running", lambda _, module=None, judge="": nullcontext(idle if module else real)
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


def test_every_verifier_is_timed_on_answers_that_it_reads(real):
    makers = scaling.step_makers(PLAN)
    assert {name.partition(",")[0] for name in makers} >= {*ROUTES, "plug-in"}
    for name, make in makers.items():
        scores = [score for group in real.client.score_groups(make(1, 0)) for score in group]
        assert sum(score.format_ok for score in scores) > len(scores) / 2, name


def test_the_worker_that_only_reads_decodes_masks_and_pays_nothing():
    (pair,), broken = PLAN.step(Shape(groups=1)), make_row("pt", [{"size": [2, 2], "counts": [1]}])
    with running(1, module=READING_WORKER) as server:
        assert {score.reward for score in server.client.score(*pair)} == {0}
        with pytest.raises(InvalidRowError, match="mask counts"):
            server.client.score(broken, [""])


def test_untidy_answers_earn_what_the_tidy_ones_do(client):
    step = measures.Plan().step(Shape(groups=12))
    texts = [text for _, texts in untidy(step) for text in texts]
    for habit in ("```json", '"label"', '"frame": "1"'):
        assert any(habit in text for text in texts)
    tidy, rewritten = (
        [score.reward for group in client.score_groups(chosen) for score in group]
        for chosen in (step, untidy(step))
    )
    assert tidy == rewritten


@pytest.mark.parametrize(
    ("workers", "cpus", "seconds"),
    [(1, 8, 6), (2, 8, 3), (6, 8, 2), (2, 2, 4)],
    ids=["one worker", "two", "the client", "the machine"],
)
def test_the_busiest_part_sets_the_expected_pace(workers, cpus, seconds):
    cost = scaling.Cost(clock=0, server_cpu=6, client_cpu=2)
    assert scaling.expected_clock(cost, workers=workers, cpus=cpus) == seconds


@pytest.mark.parametrize("verifier", ["temporal", "mcqa", "math", "numeric", "string_match"])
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
