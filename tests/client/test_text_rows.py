import asyncio
import json
from decimal import Decimal

import pytest

from tests.support.rows import BOX_ROW, make_answer, rewards
from trackscore import AsyncClient, Client, InvalidRowError
from trackscore._rows import Encoder

MCQA = {"verifier": "mcqa", "options": [{"A": "fog"}, {"B": "rain"}], "expected_answer": "b"}
QUARTER = [r"\boxed{1/4}", r"\boxed{0.25}"]
MIX = [
    (MCQA, [r"\boxed{A}", r"\boxed{B}"]),
    (BOX_ROW, [make_answer("box", (1, 1, [0, 0, 500, 1000]))]),
    ({"verifier": "numeric", "expected_answer": r"\frac{1}{4}"}, QUARTER),
    (json.dumps({"data_source": "lighteval/MATH", "reward_model": {"ground_truth": r"\frac14"}}), QUARTER),
] * 3
MIX_REWARDS = [[0, 1], [0.5], [1, 1], [1, 1]] * 3


def test_one_stream_scores_any_mix(client):
    assert [rewards(scores) for scores in client.score_groups(MIX)] == MIX_REWARDS


def test_the_async_client_scores_any_mix(server):
    async def score():
        async with AsyncClient(server.target) as client:
            return [rewards(scores) async for scores in client.score_groups(MIX)]

    assert asyncio.run(score()) == MIX_REWARDS


@pytest.mark.parametrize(
    ("row", "verifier"),
    [
        ({"verifier": "math_with_judge", "agent_ref": {"name": "mcqa_simple_agent"}}, "numeric"),
        (
            {"verifier": None, "agent_ref": {"name": "mcqa_simple_agent"}, "data_source": "lighteval/MATH"},
            "mcqa",
        ),
        ({"agent_ref": {"name": "math_with_judge_simple_agent"}}, "numeric"),
        ({"agent_ref": {"name": "other"}, "data_source": "HuggingFaceH4/MATH-500", **BOX_ROW}, "math"),
        ({"data_source": "other", **BOX_ROW}, "tracks"),
        ({"data_source": "other", "expected_answer": "1"}, "unreadable_row"),
        ({"verifier": "other", "data_source": "lighteval/MATH"}, "plugin"),
        *(
            ({"verifier": name}, "mcqa")
            for name in ("multiple-choice", "multiple_choice", " Multiple-Choice")
        ),
        *(({"verifier": name}, "numeric") for name in ("mathruler", "math-with-judge")),
        *(
            ({"data_source": name}, "math")
            for name in ("openai/gsm8k", "math_dapo", "aime24", "hiyouga/geometry3k")
        ),
        ({"data_source": "aimed-tracks", **BOX_ROW}, "tracks"),
        ({"verifier": "string-match"}, "string_match"),
        ({"agent_ref": {"name": "string_match_simple_agent"}}, "string_match"),
        ({"expected_answer": "Paris", "extraction_mode": "boxed"}, "string_match"),
        ({"expected_answer": "B", "options": ["fog", "rain"]}, "mcqa"),
    ],
)
def test_routing_goes_by_verifier_then_agent_then_source_then_objects(row, verifier):
    assert Encoder().group(row).WhichOneof("row") == verifier


def test_further_names_add_to_the_built_in_ones_and_override_them(server):
    rows = [
        {"agent_ref": {"name": "sums"}, "expected_answer": "1/4"},
        {"data_source": "lighteval/MATH", "options": ["0.25", "0.5"], "reward_model": {"ground_truth": "A"}},
        {"data_source": "HuggingFaceH4/MATH-500", "reward_model": {"ground_truth": "1/4"}},
    ]
    with Client(server.target, agents={"sums": "math"}, data_sources={"lighteval/MATH": "mcqa"}) as client:
        assert [rewards(client.score(row, QUARTER)) for row in rows] == [[1, 1], [0, 1], [1, 1]]


@pytest.mark.parametrize(
    ("gold", "text"),
    [
        (0, "0"),
        (-0.0, "0"),
        (42.0, "42"),
        (-2.5, "-2.5"),
        (1e-7, "0.0000001"),
        (1e23, "1" + "0" * 23),
        (10**40 + 1, str(10**40 + 1)),
        (Decimal("7.00"), "7"),
    ],
)
def test_a_number_as_the_gold_is_written_out_in_full(gold, text):
    assert Encoder().group({"verifier": "numeric", "expected_answer": gold}).numeric.expected_answer == text


def test_nulls_are_absent_fields():
    filled = {
        **MCQA,
        "options": [{"A": "fog", "B": None}, {"A": float("nan"), "B": "rain"}, None],
        "grading_mode": float("nan"),
        "template_metadata": {"output_regex": None, "answer_prefix": None},
        "reward_model": None,
        "objects": None,
    }
    assert Encoder().group(filled) == Encoder().group(MCQA)


def test_rows_from_a_mixed_table_read_as_they_were_written():
    arrow, numpy = pytest.importorskip("pyarrow"), pytest.importorskip("numpy")
    pytest.importorskip("pandas")
    rows = [
        {**MCQA, "grading_mode": "lenient_boxed", "template_metadata": {"output_regex": ["a", "b"]}},
        {**MCQA, "template_metadata": {"answer_prefix": "So"}},
        {"verifier": "math", "reward_model": {"ground_truth": 7}},
    ]
    table = arrow.Table.from_struct_array(arrow.array(rows))
    frame, encode = table.to_pandas(), Encoder().group
    for copies in (table.to_pylist(), frame.to_dict("records"), [row for _, row in frame.iterrows()]):
        assert list(map(encode, copies)) == list(map(encode, rows))
    assert encode({"verifier": "math", "expected_answer": numpy.float32(0.1)}).math.expected_answer == "0.1"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"expected_answer": True}, "expected_answer must be a string or a finite number, not True"),
        ({"expected_answer": float("inf")}, "expected_answer must be a string or a finite number"),
        ({"expected_answer": float("nan")}, "the gold answer .* is missing"),
        ({"options": "A. fog"}, "options must be a list"),
        ({"options": ["fog", {"B": "rain"}]}, r"options\[0\] must be an object"),
        ({"options": [{"B": ["fog"]}]}, r"the text of options\[0\] must be a string"),
        ({"grading_mode": "loose"}, "grading_mode must be one of strict_single_letter_boxed, "),
        ({"template_metadata": {"output_regex": [1]}}, "output_regex must be a string"),
        ({"verifier": "math", "reward_model": "7"}, "reward_model must be an object"),
    ],
)
def test_a_mistyped_field_is_named(client, change, message):
    with pytest.raises(InvalidRowError, match=message):
        client.score({**MCQA, **change}, [r"\boxed{B}"])


@pytest.mark.parametrize(
    ("text", "is_gold"), [("{'a': 1}", True), ("{'objects': []}", False), ('{"a": 1', False)]
)
def test_what_is_not_json_is_a_gold_only_if_it_cannot_be_a_damaged_row(text, is_gold):
    group = Encoder().group({"verifier": "math", "reward_model": {"ground_truth": text}})
    assert (group.math.expected_answer == text, "not JSON" in group.unreadable_row) == (is_gold, not is_gold)
