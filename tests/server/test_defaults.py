"""Which rewards are in force, how a user is told, and the rows that are refused as wrong."""

import json

import pytest

from tests.support.rows import BOX_ROW, LEFT_HALF, make_answer, make_row, rewards
from tests.support.scoring import ENCODER, SCORER
from tests.support.servers import Server
from tests.tools.datasets.sources import run, write_lines
from trackscore import Client
from trackscore_server.verifiers.defaults import in_force
from trackscore_server.verifiers.settings import ScoringSettings, TracksSettings

MOSTLY_HIDDEN = make_row("pt", [LEFT_HALF, None, None, None])
BLIND = make_answer("pt", *((1, frame, None) for frame in range(1, 5)))
QUESTION = {"options": ["fog", "rain"], "expected_answer": "B"}


@pytest.mark.parametrize(
    ("own", "server", "original", "rule"),
    [
        ({}, {}, False, "idf1"),
        ({}, {}, True, "gym"),
        ({"original_rewards": False}, {}, True, "idf1"),
        ({}, {"reward_rule": "idf1"}, True, "idf1"),
        ({"reward_rule": "viou"}, {"reward_rule": "gym"}, False, "viou"),
        ({"absence_score": 1}, {}, False, "gym"),
        ({}, {"absence_score": 0.5}, False, "gym"),
        ({"penalize_extra_predictions": False}, {}, False, "gym"),
        ({"penalize_extra_predictions": True}, {}, False, "idf1"),
        ({"absence_score": 0.5}, {"reward_rule": "idf1"}, False, "idf1"),
    ],
)
def test_a_named_rule_wins_and_gyms_own_options_choose_its_rule(own, server, original, rule):
    settings = ScoringSettings(original=original, tracks=TracksSettings(**server))
    assert in_force("tracks", own, settings)["reward_rule"] == rule


def test_the_first_log_line_and_the_client_say_which_rewards_are_in_force(server, original_server):
    for running, words, is_original in (
        (server, "default rewards", False),
        (original_server, "original", True),
    ):
        assert words in running.log.splitlines()[0]
        with Client(running.target) as client:
            assert rewards(client.score(MOSTLY_HIDDEN, [BLIND])) == [0.75 * is_original]
            assert client.server_defaults["original"] is is_original
            assert client.server_defaults["tracks"]["reward_rule"] == ("gym" if is_original else "idf1")


def test_a_summary_says_on_how_many_rows_a_flag_was_overridden(tmp_path, original_server):
    rows = [
        {**MOSTLY_HIDDEN, "completion": BLIND, "reward_rule": rule} for rule in ("gym", "gym", "idf1", None)
    ]
    file = write_lines(tmp_path / "rollouts.jsonl", rows)
    result = run("score", file, "--reward-rule=idf1", "--target", original_server.target)
    assert [line["reward"] for line in result.rows] == [0.75, 0.75, 0, 0]
    assert "--reward-rule was overridden on 2 rows" in result.err
    assert "scored with NeMo Gym's and verl's original rewards" in result.err


@pytest.mark.parametrize("was_original", [False, True])
def test_a_recording_is_scored_again_as_it_was_made(tmp_path, server, original_server, was_original):
    made_on, scored_on = (original_server, server) if was_original else (server, original_server)
    groups = [
        (MOSTLY_HIDDEN, [BLIND]),
        ({**MOSTLY_HIDDEN, "absence_score": 0.5}, [BLIND]),
        ({**QUESTION, "finish_reason": ["stop", "length"]}, ["Answer: B", r"\boxed{B}"]),
        ({**QUESTION, "verifier": "multiple-choice", "grading_mode": "lenient_answer_colon"}, ["Answer: B"]),
    ]
    with Client(made_on.target, record=tmp_path / "run") as client:
        got = [score.reward for scores in client.score_groups(groups) for score in scores]
    assert got == ([0.75, 0.375, 0, 1, 1] if was_original else [0, 0.375, 1, 0, 1])
    result = run("score", tmp_path / "run", "--target", scored_on.target)
    assert [line["reward"] for line in result.rows] == got
    assert ("original rewards" in result.err) is was_original


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({**BOX_ROW, "answer_fromat": "qwen"}, "write answer_format"),
        ({**BOX_ROW, "answer_formt": "qwen2.5-vl"}, "write answer_format"),
        ({**BOX_ROW, "answer_sise": "640x480"}, "write answer_size"),
        ({**BOX_ROW, "rewardRule": "anything"}, "write reward_rule"),
        ({**BOX_ROW, "reward_rules": "viou"}, "write reward_rule"),
        ({**BOX_ROW, "require_answer_tag": False}, "write require_answer_tags"),
        ({"spans": [], "parsng": "salvage"}, "write parsing"),
        ({**QUESTION, "grading_mod": "lenient_boxed"}, "write grading_mode"),
        ({"verifier": "math", "expected_answer": "1", "format_wieght": 0.1}, "write format_weight"),
        (make_row("box", [[0.1, 0.1, 0.3, 0.3], None]), "multiply them by 1000"),
        ({**QUESTION, "spans": [[1, 2]]}, 'as in "verifier": "temporal"'),
        ({**BOX_ROW, "spans": [[1, 2]]}, "fits tracks (it has objects) and temporal (it has spans)"),
    ],
)
def test_a_row_that_is_wrong_says_what_to_write_except_under_the_originals(row, message):
    assert message in SCORER.score(ENCODER.group(row)).error.message
    assert not SCORER.score(ENCODER.group({**row, "original_rewards": True})).HasField("error")


@pytest.mark.parametrize(
    "row",
    [
        {**BOX_ROW, "answer_type": "box", "answer_form": "a list", "reward_model": None, "passing": True},
        {**BOX_ROW, "tasks": ["a"], "frame_time": 0.04, "reference_name": "x", "answer_fromat": None},
        {**QUESTION, "spans": [[1, 2]], "verifier": "mcqa"},
        {**BOX_ROW, "reference_frame_id": 0, "reference_frames": ["0.jpg"]},
        {**QUESTION, "spans": None, "objects": None},
        make_row("box", [[0, 0, 1, 1], [100, 100, 300, 300]]),
        make_row("box", [[0, 0, 0, 0]]),
    ],
)
def test_ordinary_columns_and_one_tiny_box_are_not_wrong(row):
    assert not SCORER.score(ENCODER.group(row)).HasField("error")


def test_verls_sets_are_read_as_their_prompts_ask_even_under_the_originals(original_client):
    for source, text in (("openai/gsm8k", "#### 18"), ("aime2025", "Answer: 18")):
        row = {"data_source": source, "reward_model": {"ground_truth": "18"}}
        assert rewards(original_client.score(row, [text, text + "0"])) == [1, 0]


def test_a_plugin_keeps_a_name_that_is_now_built_in_and_can_ask_for_the_answers_text(tmp_path):
    (tmp_path / "own.py").write_text(
        "from trackscore_server.plugin import answer_text\n"
        "def half(row, completion):\n"
        "    return {'reward': 0.5 * (answer_text(completion) == row['word']), 'length': len(completion)}\n"
    )
    row = {"verifier": "string_match", "word": "duck", "finish_reason": ["stop", "length", "stop"]}
    texts = ["duck", "duck", "<think>Hm.</think>duck"]
    with Server(f"--set=plugins.string_match.function={tmp_path}/own.py:half") as server:
        with Client(server.target) as client:
            scores = client.score(row, texts)
            assert [(s.reward, s.figures["length"]) for s in scores] == [(0.5, 4), (0, 4), (0.5, 22)]
            assert rewards(
                client.score({"verifier": "string-match", "expected_answer": "duck"}, ["duck"])
            ) == [1]
        file = tmp_path / "rollouts.jsonl"
        file.write_text(json.dumps({"word": "duck", "completion": "duck"}))
        assert (
            run("score", file, "--verifier=string_match", "--target", server.target).rows[0]["reward"] == 0.5
        )
