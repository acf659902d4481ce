import json

import pytest
from hypothesis import given

from tests.support import strategies
from tests.support.rows import LEFT, LEFT_HALF, make_answer, make_row
from tests.support.scoring import original_score, score

ROW = make_row("pt", [LEFT_HALF, None])
HIT = {"point": 1, "frame": 1, "xy": LEFT}
HIDDEN = {"point": 1, "frame": 2, "visible": False}
RIGHT = json.dumps({"tracks": [HIT, HIDDEN]})


def tagged(*entries):
    return f"<answer>{json.dumps({'tracks': entries})}</answer>"


@pytest.mark.parametrize(
    ("text", "strict", "lenient"),
    [
        pytest.param(
            f"I'll use <answer> tags.</think><answer>{RIGHT}</answer>", 0, 1, id="tag-named-in-reasoning"
        ),
        pytest.param(
            f"<think>a</think><think><answer>{RIGHT}</answer></think>no", 1, 0, id="answer-only-in-reasoning"
        ),
        pytest.param(f"<think>a</think><think>maybe <answer>{RIGHT}</answer>", 1, 0, id="unclosed-reasoning"),
        pytest.param(f"<answer>{RIGHT}</answer><think>wait", 1, 0, id="unclosed-reasoning-after-answer"),
        pytest.param(f"<answer>in <ANSWER> tags: <answer>{RIGHT}</answer>", 0, 1, id="last-opening-tag"),
        pytest.param(f"<answer>{RIGHT}</answer><answer>", 1, 1, id="opening-tag-after-the-pair"),
        pytest.param(f"<answer>\n```json\n{RIGHT}\n```\n</answer>", 0, 1, id="fence-with-language"),
        pytest.param(f"<answer>```{RIGHT}```</answer>", 0, 1, id="fence-on-one-line"),
        pytest.param(f"<answer>~~~~\r\n{RIGHT}\r\n~~~~</answer>", 0, 1, id="tilde-fence"),
        pytest.param(f"<answer>```json\n{RIGHT}</answer>", 0, 0, id="unclosed-fence"),
        pytest.param(f"<answer>{json.dumps([HIT, HIDDEN])}</answer>", 0, 1, id="bare-list"),
        pytest.param(tagged(HIT, {**HIDDEN, "visible": "FALSE"}), 0, 1, id="quoted-false"),
        pytest.param(tagged(HIT, {**HIDDEN, "visible": 0}), 0, 1, id="zero"),
        pytest.param(tagged({**HIT, "visible": "True"}, HIDDEN), 1, 1, id="quoted-true"),
        pytest.param(tagged({**HIT, "visible": 1}, HIDDEN), 1, 1, id="one"),
        pytest.param(tagged({**HIT, "visible": "false"}, HIDDEN), 1, 0.5, id="quoted-false-hides-a-hit"),
        pytest.param(tagged(HIT, {**HIDDEN, "xy": [0, 0]}), 0, 1, id="absence-with-location"),
        pytest.param(tagged(HIT, {**HIDDEN, "xy": "n/a"}), 0, 1, id="absence-with-nonsense"),
        pytest.param(tagged(HIT, HIDDEN, {"point": 1}), 0, 2 / 3, id="invalid-entry-is-an-extra"),
        pytest.param(f"<answer>{RIGHT[:-1]}</answer>", 0, 0, id="not-json"),
        pytest.param(RIGHT, 0, 0, id="tags-are-still-required"),
    ],
)
def test_each_difference_from_gyms_strict_parsing(text, strict, lenient):
    assert (original_score(ROW, text).reward, score(ROW, text, reward_rule="gym").reward) == (strict, lenient)


def test_without_tags_reasoning_and_fence_are_still_removed():
    text = f"so.</think>\n```json\n{RIGHT}\n```"
    assert score(ROW, text, parsing="lenient", require_answer_tags=False).reward == 1


@pytest.mark.parametrize(("rule", "expected"), [("gym", 2 / (2 + 1)), ("idf1", 2 * 1 / (1 + 1 + 1))])
def test_an_invalid_entry_clears_format_ok_and_costs_under_both_rules(rule, expected):
    result = score(ROW, tagged(HIT, HIDDEN, None), parsing="lenient", reward_rule=rule)
    assert (result.reward, result.format_ok, result.extra_entry_count) == (expected, False, 1)


@pytest.mark.parametrize("rule", ["gym", "idf1"])
def test_an_unreadable_answer_scores_zero_even_where_the_empty_one_is_right(rule):
    assert score(make_row("ref"), "<answer>none</answer>", parsing="lenient", reward_rule=rule).reward == 0


@given(strategies.cases())
def test_a_well_formed_answer_is_read_as_strict_reads_it(case):
    row, entries = case
    text = "<think>Hmm.</think>" + make_answer(row["task"], *entries)
    # Only `lenient` forgives an entry on the reference frame.
    row = {**row, "reference_frame": 99}
    assert score(row, text, details=True) == score(row, text, details=True, parsing="strict")
