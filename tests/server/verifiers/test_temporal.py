import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.rows import rewards
from tests.support.scoring import ENCODER, SCORER, score
from trackscore import Client
from trackscore_server.verifiers.temporal.answers import ask_when, write_spans

ROW = {"verifier": "temporal", "spans": [[10, 20]]}
spans = st.lists(st.lists(st.integers(0, 40), min_size=2, max_size=2, unique=True).map(sorted), max_size=5)


def clock(seconds):
    return f"{seconds // 60:02}:{seconds % 60:02}.00"


FORMS = [
    lambda spans: " and ".join(f"{a} to {b}" for a, b in spans),
    lambda spans: " ".join(f"{a}.0-{b}.0" for a, b in spans),
    lambda spans: "; ".join(f"from {clock(a)} \u2013 {clock(b)}" for a, b in spans) + ".",
    lambda spans: f"```json\n{json.dumps([[a, b, 0.9] for a, b in spans])}\n```",
    lambda spans: json.dumps([{"end_time": clock(b), "about": "1 to 99", "start_time": a} for a, b in spans]),
    lambda spans: f"<answer>B</answer><glue>{[tuple(span) for span in spans]}</glue>",
    write_spans,
]


def read(text, **options):
    result = score(ROW, text, **options)
    return result.reason or json.loads(result.extracted_answer)


@given(spans, spans.filter(bool), st.sampled_from(FORMS))
def test_the_reward_is_the_share_of_seconds_on_which_both_agree_in_every_form(truth, predicted, form):
    true, said = ({second for a, b in side for second in range(a, b)} for side in (truth, predicted))
    result = score({"spans": truth}, form(predicted))
    assert (result.reward, result.format_ok) == (pytest.approx(len(true & said) / len(true | said)), True)
    first = set(range(*predicted[0]))
    best = max((len(first & set(range(*s))) / len(first | set(range(*s))) for s in truth), default=0)
    assert result.figures == pytest.approx({"iou": result.reward, "first_iou": best})


@given(st.lists(st.lists(st.floats(0, 1e6), min_size=2, max_size=2, unique=True).map(sorted), max_size=4))
def test_the_written_truth_earns_1(truth):
    assert score({"spans": truth, "require_answer_tags": True}, write_spans(truth)).reward == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>1 to 2</think><answer>12.54 to 17.83</answer> 3 to 4", [[12.54, 17.83]]),
        ('<answer>{"time": [12.3, 25.7], "boxes": {"13": [1, 2, 3, 4]}}</answer>', [[12.3, 25.7]]),
        ("The given query happens in 64.0 - 72.0 seconds.", [[64, 72]]),
        ("It happens in 01:32.50 - 01:35.75.", [[92.5, 95.75]]),
        ("1:00:05 to 1:00:09", [[3605, 3609]]),
        ("between 3 sec and 5 Seconds", [[3, 5]]),
        ("Answer:**12.5s** to **17s**", [[12.5, 17]]),
        ("From <t>1.0</t>s to <t>4.5</t>s", [[1, 4.5]]),
        ("from .5 to 1.5, or -2 to 3", [[0.5, 1.5], [-2, 3]]),
        ("[00:10 - 00:20], see [1]", [[10, 20]]),
        ("[1, 2] and [5, 7]", [[1, 2], [5, 7]]),
        ("1 to 2, then [5, 7], then 8 to 9", [[1, 2], [5, 7], [8, 9]]),
        ('{"00:23.00 - 00:48.00": "add 2 to 3 eggs"}', [[23, 48]]),
        ('{"time": "5s - 7s", "pair": ["00:08", "9s"]}', [[5, 7], [8, 9]]),
        ("[]", []),
        ("**None.**", []),
        ("Not seen:\n```\nnone\n```", []),
        ("", "no_answer"),
        ("None of the 3 ducks dives.", "no_answer"),
        ("It could be [] too", "no_answer"),
        ('{"note": "from 2 to 3"}', "no_answer"),
        ("<think>10 to 20", "cut_off"),
        ('[{"start_time": 1, "end_time": 2, "note": "3 to 4"', "invalid_json"),
        ("[[1, 2], [3,", "invalid_json"),
        ("5 to 5", "invalid_entry"),
        ("1 to 1e999", "invalid_entry"),
        ("[NaN, 2]", "invalid_entry"),
        ('{"start_time": "soon", "end_time": 2}', "invalid_entry"),
    ],
)
def test_reading(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("parsing", "reward", "first", "reason"),
    [
        ("strict", 0, 0, "invalid_entry"),
        ("lenient", 0.4, 0.4, "invalid_entry"),
        ("salvage", 1, 0.6, "mended"),
    ],
)
def test_a_reversed_span_zeroes_is_dropped_or_is_turned_round(parsing, reward, first, reason):
    result = score(ROW, "16 to 10, 16 to 20", parsing=parsing)
    assert (result.reward, result.figures["first_iou"], result.reason) == (reward, first, reason)


@pytest.mark.parametrize(
    "text",
    [
        '[{"start_time": 10, "end_time": 20, "note": "1 to 2"}, {"start_time": 30, "end_time": 4',
        '{"00:10 - 00:20": "1 to 2", "00:30 - 00:4',
        "[[10, 20], [30, 4",
        '{"time": [10, 20], "note": "1 to 2',
    ],
)
def test_salvage_keeps_the_complete_spans_of_json_that_is_cut_off(text):
    result = score(ROW, text, parsing="salvage")
    assert (result.reward, result.reason) == (1, "mended")


def test_what_the_laziest_policies_earn():
    many = ", ".join(f"{a} to {a + 10}" for a in range(0, 100, 5))
    texts = ["none", "0 to 100", many, ask_when("10 ducks"), "-1e308 to 1e308"]
    assert [score(ROW, text).reward for text in texts] == [0, 10 / 100, 10 / 105, 0, 0]
    never = {"spans": [], "parsing": "lenient"}
    assert [score(never, text).reward for text in ("none", "", "5 to 3", "1 to 2")] == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"verifier": "temporal"}, "spans is missing"),
        ({"spans": [24.3, 30.4]}, "spans[0] must be a list of 2 numbers"),
        ({"spans": [[1, 2], [5, 5]]}, "spans[1] is [5, 5]"),
        ({"spans": [[-2, 0]]}, "spans[0] is [-2, 0]"),
        ({"spans": [[1, float("inf")]]}, "spans[0] is [1, inf]"),
        ({"spans": [[float("nan"), 2]]}, "spans[0] is [nan, 2]"),
    ],
)
def test_a_broken_row_is_an_error(row, message):
    assert message in SCORER.score(ENCODER.group(row)).error.message


def test_a_span_may_end_after_the_video_and_defaults_apply_through_a_real_server(tmp_path):
    (tmp_path / "server.toml").write_text('[temporal]\nparsing = "salvage"\nrequire_answer_tags = true')
    row, texts = {**ROW, "duration": 19}, ["<answer>20 to 10", "10 to 20"]
    with Client.local(config=tmp_path / "server.toml") as plain:
        assert rewards(plain.score(row, texts)) == [1, 0]
        with Client(plain.target, parsing="strict", require_answer_tags=False, answer_format="qwen") as other:
            assert rewards(other.score(row, texts)) == [0, 1]
