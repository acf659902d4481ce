"""The commands in sequence, on real annotations."""

import json

import pytest

from tests.support.shared import read_jsonl, shared
from tests.tools.datasets.sources import run


def audit_score_and_report(rows, folder, server):
    answers, page = folder / "answers.jsonl", folder / "report.html"
    audit = run("audit", rows, "--json", "--answers", answers)
    found = {name for name, entries in json.loads(audit.out)["findings"].items() if entries}
    assert (audit.status, found - {"easy"}) == (0, set())
    scores = run("score", answers, "--target", server.target)
    assert [score["reward"] for score in scores.rows if score["index"] == 0] == [1] * len(read_jsonl(answers))
    assert run("report", answers, "-o", page, "--target", server.target).status == 0
    assert f"{len(scores.rows)} rollouts" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("source", "sample", "output"),
    [
        ("sa-v", "sa-v", "rows.jsonl"),
        ("davis", "davis", "rows.parquet"),
        ("youtube-vis", "sa-co/toy_saco_veval_sav_test_gt.json", "rows.jsonl"),
        ("youtube-vis", "sa-co/toy_saco_veval_sav_test_pred.json", "rows.jsonl"),
        ("mot", "mot17", "rows.jsonl"),
    ],
)
def test_each_sample_goes_from_annotations_to_a_report(tmp_path, server, source, sample, output):
    assert (
        run("build", source, shared(f"data/{sample}"), "--rows-per-video=24", "-o", tmp_path / output).status
        == 0
    )
    audit_score_and_report(tmp_path / output, tmp_path, server)


def test_nemo_gyms_rows_go_through(tmp_path, server):
    rows = shared("data/nemo-gym/rows.jsonl")
    audit_score_and_report(rows, tmp_path, server)
    assert run("report", rows, "-o", tmp_path / "own.html").status == 0
