"""What users stored with a release gives the same results today."""

import json
from pathlib import Path

import pytest

from tests.support.shared import read_jsonl
from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import run
from trackscore_tools.view.sources import RecordingSource

STORED = Path(__file__).parent / "daf59c1"


def holds(stored, today):
    """Today's result may have more keys, and nothing else may differ."""
    if isinstance(stored, dict):
        return all(key in today and holds(value, today[key]) for key, value in stored.items())
    return stored == today


def test_rollouts_get_the_stored_scores_under_the_stored_configuration(tmp_path):
    stored = read_jsonl(STORED / "scores.jsonl")
    (tmp_path / "server.toml").write_text("original = true\n" + (STORED / "server.toml").read_text())
    result = run("score", STORED / "rollouts.jsonl", "--details", "--config", tmp_path / "server.toml")
    assert len({line["reward"] for line in stored}) > 5
    assert [old for old, new in zip(stored, result.rows, strict=True) if not holds(old, new)] == []


@pytest.mark.parametrize("name", ["rows.jsonl", "verl.parquet", "trl.parquet"])
def test_rows_in_each_layout_get_the_stored_audit(name):
    result = run("audit", STORED / name, "--json")
    assert holds(json.loads((STORED / "audit.json").read_text()), json.loads(result.out))


def test_the_same_command_builds_the_same_rows(tmp_path):
    made.expressions(made.davis(tmp_path) / "meta_expressions.json", **{"the ring": 1, "the block": 2})
    built = run("build", "davis", tmp_path, "--frames", 3).out
    # A row that asks for one object has since gained its rule.
    built = built.replace(',"reward_rule":"viou"', "")
    assert built.replace(str(tmp_path), "/data/toy") == (STORED / "rows.jsonl").read_text()


def test_a_recording_of_the_first_version_has_its_scores_and_gets_them_again():
    stored = [(line["line"], line["reward"], line["reason"]) for line in read_jsonl(STORED / "scores.jsonl")]
    folder = STORED.with_name("recording-1")
    items = [entry.item for entry in RecordingSource(folder).new_entries()]
    assert [(item.record.origin.step, s.reward, s.reason) for item in items for s in item.scores] == stored
    again = run("score", folder, "--carry=step").rows
    assert [(line["step"], line["reward"], line["reason"]) for line in again] == stored


def test_a_recording_from_before_the_switch_is_scored_again_under_the_original_rewards(server):
    folder, stored = STORED.with_name("d24310e-recording"), [0.75, 0.75, 0, 0, 1, 0, 1, 0, 1, 0]
    assert [s.reward for entry in RecordingSource(folder).new_entries() for s in entry.item.scores] == stored
    again = run("score", folder, "--target", server.target)
    assert [line["reward"] for line in again.rows] == stored
    assert "original rewards" in again.err


def test_a_recording_with_parts_and_masks_has_its_scores_and_gets_them_again(server):
    folder = STORED.with_name("0.3.0-recording")
    stored = [1, 0, 0.5, 0.25, 0.5, 1, 1, 0, 1, 0, 2 / 3, 2 / 3, 1 / 3, 0, 1, 0.5, 1, 0.5, 0, 1]
    scores = [score for entry in RecordingSource(folder).new_entries() for score in entry.item.scores]
    assert [score.reward for score in scores] == stored
    assert scores[10].parts == {"answer": 1, "evidence": 0.5}
    assert [line["reward"] for line in run("score", folder, "--target", server.target).rows] == stored
