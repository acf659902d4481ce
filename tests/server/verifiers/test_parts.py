"""Rows of parts, scored in process."""

import json
import re

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.rows import LEFT_HALF, make_row
from tests.support.scoring import ENCODER, SCORER, score
from trackscore._rows import Encoder
from trackscore._rows.reasoning import with_facts
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.scoring.scorer import Scorer
from trackscore_server.verifiers.settings import ScoringSettings

CHOICE = {"verifier": "mcqa", "options": [{"A": "fog"}, {"B": "rain"}], "expected_answer": "B"}
SPANS = {"spans": [[12, 18]]}
BOXES = {"task": "ref_box", "objects": [{"id": 1, "targets": [{"frame": 1, "bbox": [0, 0, 100, 100]}]}]}
GROUNDED = {"parts": {"answer": CHOICE, "evidence": {**SPANS, "weight": 2, "needs": "answer"}}}
BOX = '[{"time": 1.0, "bbox_2d": [0, 0, 100, 50], "label": "fog"}]'
TRACK = '{"tracks": [{"id": 1, "frame": 1, "bbox": [0, 0, 100, 50]}]}'


def row_of(**parts):
    return {"parts": parts}


def error_of(row):
    result = SCORER.score(ENCODER.group(row, ["B"]))
    assert result.error.code == pb.ERROR_CODE_INVALID_ROW and not result.scores[0].HasField("reward")
    return result.error.message


def test_the_reward_is_the_weighted_mean_after_needs():
    right = score(GROUNDED, "<answer>B</answer><glue>[(12, 15)]</glue>")
    wrong = score(GROUNDED, "<answer>A</answer><glue>[(12, 15)]</glue>")
    assert (right.reward, right.parts) == (pytest.approx((1 + 2 * 0.5) / 3), {"answer": 1, "evidence": 0.5})
    assert (wrong.reward, wrong.parts, wrong.format_ok) == (0, {"answer": 0, "evidence": 0}, True)
    assert json.loads(right.extracted_answer) == {"answer": "B", "evidence": "[[12.0,15.0]]"}


def test_needs_follow_a_chain_in_any_order_and_a_weight_of_0_is_only_reported():
    row = row_of(
        last={**SPANS, "needs": "middle", "tag": "b"},
        middle={**SPANS, "needs": "first", "tag": "a", "weight": 0},
        first={**SPANS, "tag": "a", "weight": 0},
    )
    result = score(row, "<a>12 to 15</a><b>12 to 18</b>")
    assert (result.reward, result.parts) == (0.25, {"first": 0.5, "middle": 0.25, "last": 0.25})


@pytest.mark.parametrize("count", [3, 6, 7, 10, 13])
def test_perfect_parts_earn_exactly_1(count):
    assert score(row_of(**{f"p{n}": CHOICE for n in range(count)}), "B").reward == 1


@pytest.mark.parametrize(
    "completion",
    [
        "<think>A? From 1 to 2?</think><answer>B</answer><glue>[(12, 15)]</glue>",
        "<answer>(B)</answer>\n<glue>[[12, 15]]</glue><|im_end|>",
        "<answer>B\n[12, 15]</answer>",
        "<answer>B\n12 to 15</answer>",
        "<answer>Correct option: B\nTime: 12.0 - 15.0 s</answer>",
        "<answer>B, from 12 to 15 seconds</answer>",
        "<answer>B from 00:12 to 00:15.</answer>",
        "<answer>B. rain (12s-15s)</answer>",
        "<answer>rain, between 12 and 15 seconds</answer>",
        "<answer>From 12 to 15 seconds: B</answer>",
        "<answer>B, 12 to 13 and 13 to 15</answer>",
        "<answer>B</answer> It is seen from 12 to 15 seconds.",
        '<answer>{"answer": "B", "time": [12, 15]}</answer>',
        '{"Answer": "B", "Time": [12, 15]}',
        "Evidence: 12 to 15 seconds\n<answer>B</answer>",
        "```\nB\n[12, 15]\n```",
        "B, from 12 to 15 seconds",
        "B\n12 - 15",
        "Answer: B\nEvidence: 12 to 15",
        "\\boxed{B} [12, 15]",
        'B\n```json\n[{"start": 12, "end": 15}]\n```',
    ],
)
def test_a_letter_and_a_span_are_both_read_however_they_are_written(completion):
    result = score(GROUNDED, completion)
    assert (result.parts, result.format_ok) == ({"answer": 1, "evidence": 0.5}, True)


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        ({"options": ["12", "15", "3"], "expected_answer": "C"}, "C"),
        ({"options": ["fog", "rain"], "expected_answer": "A"}, "A"),
        ({"options": ["2 to 3 people", "none"], "expected_answer": "A"}, "A. 2 to 3 people"),
        ({"verifier": "math", "expected_answer": "3"}, "3"),
        ({"verifier": "string_match", "expected_answer": "heavy rain"}, "Heavy rain"),
    ],
)
@pytest.mark.parametrize(
    "form",
    [
        "{} from 12 to 15 seconds",
        "{}, from 12 to 15 seconds",
        "{} in 12-15 s",
        "{}\n12 to 15",
        "{}\n**Evidence:** 12-15 s",
        "{}\nTime range: 12-15",
    ],
)
def test_the_times_are_never_taken_for_a_part_of_the_words(words, answer, form):
    assert (
        score(row_of(words=words, when=SPANS), f"<answer>{form.format(answer)}</answer>").parts["words"] == 1
    )


@pytest.mark.parametrize(
    "form",
    [
        "B\n```json\n{}\n```",
        "<answer>B\n```json\n{}\n```</answer>",
        "<answer>B</answer>\n```json\n{}\n```",
        "```json\n{}\n```\n<answer>B</answer>",
        "<answer>B {}</answer>",
        "<answer>\\boxed{{B}}\n{}</answer>",
        "The answer is B.\n{}",
        "{}\n<answer>B</answer>",
        "<answer>{}\nB</answer>",
    ],
)
@pytest.mark.parametrize(("answer_format", "boxes"), [("qwen", BOX), ("tracks", TRACK)])
def test_a_letter_and_boxes_are_both_read_and_a_label_is_no_hedge(form, answer_format, boxes):
    row = {**row_of(answer=CHOICE, where=BOXES), "answer_format": answer_format, "require_answer_tags": False}
    result = score(row, form.format(boxes))
    assert (result.parts, result.format_ok) == ({"answer": 1, "where": 0.5}, True)


def test_a_letter_and_molmos_points_are_both_read():
    row = {**row_of(answer=CHOICE, where=make_row("ref", [LEFT_HALF])), "answer_format": "molmo"}
    result = score(row, 'B <tracks coords="1.0 1 250 500">fog</tracks>')
    assert (result.parts, result.format_ok) == ({"answer": 1, "where": 1}, True)


@pytest.mark.parametrize(
    "completion", ["<answer>B, none</answer>", "B\n[]", "<answer>B</answer><glue>[]</glue>"]
)
def test_evidence_that_is_rightly_absent_is_paid(completion):
    assert score(row_of(answer=CHOICE, evidence={"spans": []}), completion).reward == 1


@pytest.mark.parametrize(
    ("completion", "parts"),
    [
        ("", (0, 0)),
        ("<answer>A or B, from 12 to 18</answer>", (0, 0)),
        ("<answer>B, from 12 to 18 or 30 to 40</answer>", (1, 6 / 16)),
        ("<answer>B, from 0 to 60</answer>", (1, 0.1)),
        ("<answer>B, from 15 to 15</answer>", (1, 0)),
        ("<answer>B, from 15 to 15.06</answer>", (1, 0.01)),
        ("Is it from 12 to 18?\nI cannot tell.\n<answer>B</answer>", (1, 0)),
        ("<answer>B\n```\nor A\n```\n12 to 18</answer>", (0, 0)),
        ('<answer>B [{"start": 12, "end</answer>', (1, 0)),
        ("<think>B, from 12 to 18", (0, 0)),
        (with_facts("B, from 12 to 18", cut_off=True), (0, 0)),
    ],
)
def test_what_lazy_and_broken_answers_earn(completion, parts):
    """An instant inside the truth has an IoP of 1, and must earn next to nothing."""
    assert tuple(score(GROUNDED, completion).parts.values()) == pytest.approx(parts)


def test_a_hedge_cannot_hide_before_absent_evidence():
    row = row_of(words={"verifier": "string_match", "expected_answer": "cat"}, when={"spans": []})
    texts = "cat, none", "cat\nEvidence: none", "cat, or dog none"
    assert [score(row, text).parts["words"] for text in texts] == [1, 1, 0]


def test_a_tag_gives_its_part_only_the_last_pair_and_keeps_that_from_the_others():
    row = row_of(
        answer=CHOICE, colour={"verifier": "string_match", "expected_answer": "red", "tag": "colour"}
    )
    assert score(row, "<colour>blue</colour><colour>red</colour>").parts == {"answer": 0, "colour": 1}
    assert score(row, "B <colour>red</colour>").reward == 1
    missing = score(row, "<think><colour>red</colour></think><answer>B</answer>")
    assert (missing.reward, missing.format_ok, missing.reason) == (0.5, False, "no_answer")
    assert missing.reason_detail == "part 'colour': no <colour>...</colour> pair after the reasoning"


@pytest.mark.parametrize("source", ["row", "client", "server"])
def test_the_form_is_paid_once_and_only_if_every_part_has_it(source):
    weight = {"format_weight": 0.1}
    scorer = Scorer(ScoringSettings(**weight if source == "server" else {}))
    encoder, row = (
        Encoder(**weight if source == "client" else {}),
        GROUNDED | (weight if source == "row" else {}),
    )
    texts = ["B, 12 to 15", "A, 12 to 15", "B", "B, none"]
    scores = scorer.score(encoder.group(row, texts, details=True)).scores
    assert [one.reward for one in scores] == pytest.approx([0.9 * 2 / 3 + 0.1, 0.1, 0.3, 0.3])
    assert dict(scores[0].parts) == {"answer": 1, "evidence": 0.5}
    assert dict(scores[0].weighted_parts) == pytest.approx(
        {"answer": 0.3, "evidence": 0.3, "format_weight": 0.1}
    )


def test_options_reach_the_parts_that_do_not_set_their_own():
    row = row_of(plain=BOXES, own={**BOXES, "answer_size": [500, 500]})
    (result,) = SCORER.score(Encoder(answer_format="qwen").group(row, [BOX])).scores
    assert dict(result.parts) == {"plain": 0.5, "own": 0.5}
    assert score(row, BOX, answer_format="qwen", answer_size=[2000, 2000]).parts == {
        "plain": 0.125,
        "own": 0.5,
    }


def test_a_completion_that_is_too_large_earns_0_in_every_part():
    group = ENCODER.group(GROUNDED)
    group.predictions.add(oversized_bytes=1 << 30)
    (result,) = SCORER.score(group).scores
    assert (result.reward, set(result.parts.values()), result.reason) == (0, {0}, pb.REASON_TOO_LARGE)


def test_rows_with_other_parts_survive_parquet():
    rows = [GROUNDED, row_of(where=BOXES | {"answer_format": "qwen"})]
    first, second = pa.Table.from_pylist(rows).to_pylist()
    assert (score(first, "B, 12 to 18").reward, score(second, BOX).parts) == (1, {"where": 0.5})


def test_a_column_that_is_only_called_parts_changes_nothing():
    assert score({**CHOICE, "verifier": None, "parts": ["head", "tail"]}, "B").reward == 1
    assert score({**SPANS, "parts": {"head": 1}}, "12 to 18").reward == 1


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (row_of(a=CHOICE, b={"spans": [[5, 1]]}), r"part 'b': spans\[0\] is \[5, 1\]"),
        (row_of(a={"spans": "soon"}), "part 'a': spans must be a list"),
        (row_of(a={"colour": "red"}), "part 'a': no verifier fits"),
        (row_of(a={"verifier": "absent"}), "part 'a': verifier must be one of"),
        (row_of(a={**SPANS, "parsng": "strict"}), "part 'a': .*write parsing"),
        (row_of(a={**SPANS, "wieght": 2}), "part 'a': .*write weight"),
        (row_of(a=CHOICE, b={**SPANS, "need": "a"}), "part 'b': .*write needs"),
        (row_of(a=CHOICE, b=3), "part 'b' must be an object"),
        (row_of(a=GROUNDED), "part 'a': a part cannot have parts"),
        (row_of(a={**CHOICE, "weight": -1}), "part 'a': its weight must be finite and not negative"),
        (row_of(a={**CHOICE, "weight": float("inf")}), "part 'a': its weight must be finite"),
        (row_of(a={**CHOICE, "weight": "2"}), "part 'a': weight must be a number"),
        (row_of(a={**CHOICE, "weight": 0}), "needs a part whose weight is above 0"),
        (row_of(a={**CHOICE, "needs": "b"}), "part 'a': it needs 'b', which is no part"),
        (row_of(a={**CHOICE, "needs": "a"}), "part 'a': the needs form a cycle: a needs a"),
        (row_of(a={**CHOICE, "needs": "b"}, b={**CHOICE, "needs": "a"}), "cycle: . needs . needs ."),
        (row_of(a={**CHOICE, "tag": "<glue>"}), "part 'a': its tag must be a name"),
        ({"parts": {"a b": CHOICE}}, "part 'a b': a name must be"),
        ({"parts": [CHOICE]}, "parts must be an object"),
        ({"parts": {}}, "needs a part"),
        (row_of(**{f"p{n}": CHOICE for n in range(17)}), "17 parts: the limit is 16"),
        (row_of(a={"verifier": "judge", "question": "?", "expected_answer": "x"}), r"part 'a': .*\[judge\]"),
        ({**GROUNDED, **SPANS}, "the row fits temporal .* and parts"),
    ],
)
def test_a_wrong_part_makes_its_row_invalid_and_is_named(row, cause):
    assert re.search(cause, error_of(row))


def test_the_server_checks_what_only_other_clients_can_send():
    def error(*parts):
        return SCORER.score(pb.Group(parts=pb.PartsRow(parts=parts))).error.message

    part = pb.Part(name="a", group=ENCODER.group(CHOICE))
    assert error(part, part) == "part 'a': another part has the same name"
    assert error(*[pb.Part()] * 100_000) == "the row has 100,000 parts: the limit is 16"
    assert (
        error(pb.Part(name="a", group=ENCODER.group(GROUNDED)))
        == "part 'a': a part cannot have parts of its own"
    )
    assert error(pb.Part(name="a")).startswith("part 'a': the group has no row")


PIECES = [
    "<answer>",
    "</answer>",
    "<glue>",
    "</glue>",
    "```",
    "[",
    "]",
    '{"',
    "B",
    ", ",
    "\n",
    "12",
    " to ",
    "15",
    BOX,
]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=10).map("".join), max_size=4))
@settings(max_examples=150)
def test_any_text_gets_the_same_finite_reward_alone_and_among_other_groups(texts):
    row = row_of(answer=CHOICE, when=SPANS, where=BOXES | {"answer_format": "qwen"})
    groups = [ENCODER.group(one, texts) for one in (row, row_of(bad={"spans": [[5, 1]]}), GROUNDED, BOXES)]
    together = list(SCORER.start_all(groups))
    assert together == [SCORER.score(group) for group in groups]
    assert all(one.HasField("reward") and 0 <= one.reward <= 1 for one in together[0].scores)


@pytest.mark.timeout(120)
@pytest.mark.parametrize(
    "loop", ["1 to 2, ", "[", '{"', "```", "<glue>", "<answer>", " ", ", from ", "<tracks coords="]
)
def test_a_loop_is_read_in_linear_time(loop):
    """Quadratic time would take hours."""
    row = row_of(answer=CHOICE, when=SPANS, where=BOXES)
    assert score(row, "<answer>B, " + loop * (300_000 // len(loop)) + "</answer>").parts["where"] == 0
