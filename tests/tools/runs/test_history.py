"""A run that was resumed from a checkpoint, and what only looks like one."""

import json
import random

import pytest

from tests.client.integrations.samples import HALF_BOX, PERFECT_BOX
from tests.support.rows import BOX_ROW
from tests.tools.datasets.sources import run, write_lines
from trackscore import Client
from trackscore.v1.recording_pb2 import RecordedGroup
from trackscore_tools.files.recording import Stored
from trackscore_tools.runs.history import History


def writer(name, steps, *, start, pace=1, rows=None):
    """Its groups. Each step has rows of its own, unless `rows` names those of every step."""
    return [
        Stored(name, 0, RecordedGroup(time=start + turn * pace, step=step, row=rows or f"row {step}"))
        for turn, step in enumerate(steps)
    ]


FIRST = writer("a", range(21), start=0)
CASES = {
    "a resume": ([*FIRST, *writer("b", range(10, 21), start=50)], [(10, 50, 20)]),
    "that has not caught up": ([*FIRST, *writer("b", [10, 11], start=50)], [(10, 50, 20)]),
    "from the start": ([*FIRST, *writer("b", range(3), start=50)], [(0, 50, 20)]),
    "on the same rows at each step": (
        [*writer("a", range(21), start=0, rows="x"), *writer("b", range(10, 13), start=50, rows="x")],
        [(10, 50, 20)],
    ),
    "between two generations": (
        [*writer("a", range(0, 21, 4), start=0), *writer("b", [10, 12, 16], start=50)],
        [(10, 50, 20)],
    ),
    "by two processes": (
        [
            *FIRST,
            *writer("a2", range(21), start=0.5),
            *writer("b", range(10, 30), start=50.5),
            *writer("b2", range(10, 30), start=50),
        ],
        [(10, 50, 20)],
    ),
    "twice from one checkpoint": (
        [*FIRST, *writer("b", range(10, 15), start=50), *writer("c", range(10, 13), start=90)],
        [(10, 50, 20), (10, 90, 14)],
    ),
    "and then on from where it stopped": (
        [*FIRST, *writer("b", range(10, 15), start=50), *writer("c", range(15, 30), start=90)],
        [(10, 50, 20)],
    ),
    "while a validator lives on": (
        [
            *FIRST,
            *writer("v", [5, 20, 15, 30], start=6, pace=25, rows="v"),
            *writer("b", range(10, 31), start=50),
        ],
        [(10, 50, 20)],
    ),
    "going on": ([*FIRST, *writer("b", range(20, 30), start=50)], []),
    "two processes": ([*FIRST, *writer("b", range(21), start=0.5)], []),
    "a process that joins late": ([*FIRST, *writer("b", range(10, 21), start=15.5, pace=0.1)], []),
    "one checkpoint validated": ([*FIRST, *writer("v", [10] * 3, start=50)], []),
    "some checkpoints validated": ([*FIRST, *writer("v", [5, 10, 15, 20], start=50)], []),
    "every checkpoint validated": ([*FIRST, *writer("v", range(21), start=50, rows="v")], []),
    "steps out of order": (writer("a", [0, 1, 2, 3, 4, 1, 2, 3, 5, 4, 6], start=0), []),
    "no steps": ([*writer("a", [None] * 9, start=0), *writer("b", [None] * 9, start=50)], []),
}


@pytest.mark.parametrize(("groups", "resumes"), CASES.values(), ids=CASES)
def test_a_resume_is_told_from_all_else_in_any_order_of_reading(groups, resumes):
    for order in (groups, groups[::-1], random.Random(0).sample(groups, len(groups))):
        history = History()
        for stored in order:
            history.add(stored)
        assert history.resumes() == resumes


def test_every_command_goes_by_the_resumed_history_and_says_so(server, tmp_path):
    rows = [{**BOX_ROW, "name": name} for name in "ab"]
    for name, steps, text in (
        ("run", range(6), HALF_BOX),
        ("run", range(2, 4), PERFECT_BOX),
        ("other", range(4), HALF_BOX),
    ):
        with Client(server.target, record=tmp_path / name) as client:
            for step in steps:
                client.score(rows[step >= 2], [text] * 2, step=step)
    folder, target = tmp_path / "run", f"--target={server.target}"
    score = run("score", folder, "--carry=step", target)
    report = run("report", folder, "-o", tmp_path / "page.html", target)
    compare = run("compare", tmp_path / "other", folder, "--json", target)
    audit = run("audit", write_lines(tmp_path / "rows.jsonl", rows), "--keep=-", "--drop-tied", folder)

    assert [(line["step"], line["reward"]) for line in score.rows[::2]] == [
        (0, 0.5),
        (1, 0.5),
        (2, 1),
        (3, 1),
    ]
    assert "0.7500" in report.err
    assert (json.loads(compare.out)["difference"], json.loads(compare.out)["steps"]["b"]) == (0.5, [3, 3])
    assert "2 were tied" in audit.err
    for said in (score.err, report.err, compare.err, audit.err, (tmp_path / "page.html").read_text()):
        assert "resumed at step 2, so the 8 rollouts of its abandoned steps 2 to 5 are left out" in said
