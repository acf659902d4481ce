import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.native import FORMATS, native_answer
from tests.support.rows import LEFT, LEFT_HALF, make_row
from tests.support.scoring import score

BOX = [100, 100, 500, 500]


def three_frames(name, **options):
    """A row, and the perfect answer to it."""
    task, shape, place = ("pt", LEFT_HALF, LEFT) if name == "molmo" else ("box", BOX, BOX)
    row = make_row(task, [shape] * 3, answer_format=name, parsing="salvage", reward_rule="idf1")
    return row | options, native_answer(name, task, [(1, frame, place) for frame in (1, 2, 3)])


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    "form",
    [
        "<answer>{}",
        "{}",
        "See [1] and {{this}}: {} (or [] if not).",
        "<answer>Here:\n```json\n{}\n```\nDone.",
    ],
)
def test_missing_tags_and_prose_are_no_mending(name, form):
    row, text = three_frames(name)
    result = score(row, form.format(text.removeprefix("<answer>").removesuffix("</answer>")))
    assert (result.reward, result.format_ok) == (1, True)


@pytest.mark.parametrize("name", FORMATS)
def test_a_row_that_requires_tags_pays_no_draft_in_unfinished_thinking(name):
    row, text = three_frames(name, require_answer_tags=True)
    bare = text.removeprefix("<answer>").removesuffix("</answer>")
    assert [score(row, start + bare).reward for start in ("Perhaps ", "</think><answer>")] == [0, 1]


@pytest.mark.parametrize("name", FORMATS)
def test_cut_anywhere_an_answer_keeps_its_complete_entries_and_no_other(name):
    row, text = three_frames(name)
    results = [score(row, text[:length]) for length in range(len(text) + 1)]
    rewards = [result.reward for result in results]
    assert rewards == sorted(rewards) and sorted(set(rewards)) == [0, 2 / 4, 4 / 5, 1]
    assert not any(result.invalid_entry_count for result in results if result.reward)
    assert {result.reason for result in results if 0 < result.reward < 1} == {"mended"}


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_entry_in_the_middle_is_invalid_and_costs_only_itself(name):
    row, text = three_frames(name)
    first, second, rest = text.split("250.0" if name == "molmo" else "[100.0", 2)
    original = "250.0" if name == "molmo" else "[100.0"
    result = score(row, f"{first}{original}{second}{original} oops{rest}")
    assert (result.invalid_entry_count > 0, result.reason) == (True, "invalid_entry")
    assert result.reward == pytest.approx(2 * 2 / (3 + 2 + result.invalid_entry_count))


@pytest.mark.parametrize("name", FORMATS[1:])
def test_stopping_early_does_not_claim_that_the_rest_is_hidden(name):
    row, text = three_frames(name, reward_rule="gym")
    for target in row["objects"][0]["targets"][1:]:
        target["visible"] = False
    assert score(row, text[: text.index("2.0")]).reward == pytest.approx(1 / 3)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    "text", ["", "I see nothing.", "[", '{"tracks": [', '[{"bbox_2d": [1, 2', "maybe [] maybe"]
)
def test_a_text_that_gives_nothing_scores_0_even_where_nothing_is_right(name, text):
    row = make_row("ref" if name == "molmo" else "ref_box", answer_format=name, parsing="salvage")
    assert score(row, text, format_weight=0.5).reward == 0


@pytest.mark.parametrize(
    ("box", "reward", "reason"),
    [
        ([0, 0, 500, 250], 1, None),
        ([-9, 0, 500, 250], 1, "mended"),
        ([500, 250, 0, 0], 1, "mended"),
        ([0, 0, 500, 1e308], 1 / 2, "mended"),
        ([1001, 0, 1200, 250], 0, "invalid_entry"),
        ([0, 0, 500, float("inf")], 0, "invalid_entry"),
    ],
)
def test_boxes_are_clamped_to_the_picture_and_put_in_order(box, reward, reason):
    row = make_row(
        "box", [[0, 0, 500, 500]], answer_format="qwen", answer_size=[1000, 500], parsing="salvage"
    )
    result = score(row, json.dumps([{"bbox_2d": box}]))
    assert (result.reward, result.reason) == (reward, reason)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("qwen", '[{"bbox_2d": [-900, 0, 900, 10]}]'),
        ("gemini", '[{"box_2d": [990, 900, 1000, 0]}]'),
        ("tracks", '[{"point": 1, "frame": 1, "bbox": [0, 0, 900, 10]}]'),
    ],
)
def test_a_box_stands_for_its_centre_where_a_point_is_due(name, text):
    row = make_row("pt", [LEFT_HALF], answer_format=name, require_answer_tags=False)
    assert score(row, text, parsing="lenient").reward == 0
    result = score(row, text, parsing="salvage")
    assert (result.reward, result.reason) == (1, "mended")


def test_entries_under_a_key_of_the_models_own_are_found():
    row = make_row("box", [BOX], answer_format="gemini", parsing="salvage")
    assert score(row, json.dumps({"boxes": [{"box_2d": BOX, "mask": [[1, 2]]}]})).reward == 1


@given(st.text(alphabet='{}[]"\\,: a', max_size=12))
def test_no_label_hides_a_complete_entry(label):
    row, text = three_frames("qwen")
    items = [item | {"label": label} for item in json.loads(text)]
    assert score(row, json.dumps(items)[:-1]).reward == 1
