"""The step that every verifier shares, and the properties that keep a willing reader from being cheated."""

import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support.rows import make_answer, make_row
from tests.support.scoring import ENCODER, SCORER, score
from trackscore._rows.completions import completions_of

BOX = [100, 100, 300, 300]
MCQA = {"verifier": "mcqa", "options": ["fog", "rain", "sun", "snow"], "expected_answer": "B"}
# Each kind of row, with its right answer.
KINDS = {
    "tracks": (make_row("box", [BOX]), make_answer("box", (1, 1, BOX))),
    "strict tracks": (make_row("box", [BOX], parsing="strict"), make_answer("box", (1, 1, BOX))),
    "qwen": (make_row("ref_box", [BOX], answer_format="qwen"), json.dumps([{"bbox_2d": BOX}])),
    "temporal": ({"spans": [[12, 18]]}, "<answer>12 to 18</answer>"),
    "mcqa": (MCQA, "Answer: B"),
    "math": ({"verifier": "math", "expected_answer": "6"}, r"\boxed{6}"),
    "string_match": ({"verifier": "string_match", "expected_answer": "red car"}, "<answer>red car</answer>"),
}
DELIMITERS = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),
    ("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysisWe", "assistantfinal"),
]
PIECES = [answer for _, answer in KINDS.values()] + [
    *(
        "<answer>",
        "</answer>",
        "\\boxed{",
        "}",
        "```json\n",
        "```",
        "Answer: A",
        "####",
        " or ",
        "[]",
        "none",
    ),
    *("1 to 2", "[1, 2, 3, 4]", "<think>", "</think>", "<|im_end|>", "<|begin_of_box|>", '"', '": "', "\n"),
]
any_reasoning = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=12).map("".join)
kinds = pytest.mark.parametrize(("row", "answer"), KINDS.values(), ids=KINDS)


@kinds
def test_every_familys_reasoning_is_passed_over(row, answer):
    for opener, closer in DELIMITERS:
        assert score(row, f"{opener} Hm. {closer}{answer}<|return|>").reward == 1, opener
        assert score(row, f"{opener} {answer} {closer}I cannot tell.").reward == 0, opener
        assert score(row, f"{opener} {answer}").reason == "cut_off", opener
        assert score(row, answer, prompt=f"Well?{opener}\n").reward == (opener == "analysisWe"), opener


@kinds
def test_a_sample_says_how_its_completions_ended(row, answer):
    def rewards(sample):
        completions = completions_of(sample, verifier="any")
        return [one.reward for one in SCORER.score(ENCODER.group({**row, **sample}, completions)).scores]

    message = {"type": "message", "content": [{"type": "output_text", "text": answer}]}
    assert rewards({"completions": [answer] * 2, "finish_reason": ["stop", "length"]}) == [1, 0]
    assert rewards({"response": {"status": "incomplete", "output": [message]}}) == [0]
    assert rewards({"completion": answer, "prompt": "<think>", "prompt_opens_reasoning": False}) == [1]
    # Text that a parser has split is all answer, however the prompt ended.
    opened = {"prompt_opens_reasoning": True}
    assert rewards(
        {**opened, "response": {"status": "incomplete", "output": [{"type": "reasoning"}, message]}}
    ) == [1]
    assert rewards({**opened, "completion": answer, "reasoning": "Hm."}) == [1]
    assert rewards({**opened, "completions": [answer], "reasoning": "A dataset's worked solution."}) == [0]


@pytest.mark.parametrize("kind", ["tracks", "qwen", "temporal"])
def test_salvage_reads_what_was_cut_off_unless_it_is_known_to_be_reasoning(kind):
    row, answer = KINDS[kind]
    row = {**row, "parsing": "salvage", "finish_reason": "length"}
    assert (score(row, answer).reward, score(row, answer, prompt="<think>").reward) == (1, 0)


@given(st.sampled_from(list(KINDS.values())), any_reasoning, st.sampled_from(PIECES[:7]), st.booleans())
def test_text_added_to_the_reasoning_never_changes_a_score(kind, reasoning, final, is_prefilled):
    row, opener = kind[0], "" if is_prefilled else "<think>"
    assert score(row, f"{opener}{reasoning}</think>{final}") == score(row, final)


@given(st.sampled_from(list(KINDS.values())), any_reasoning)
def test_reasoning_that_is_never_closed_earns_nothing(kind, reasoning):
    assume("</think>" not in reasoning)
    assert score(kind[0], f"<think>{reasoning}{kind[1]}").reward == 0


@given(
    st.sampled_from(
        [
            (MCQA, "B", ["A", "C", "D"]),
            (MCQA, "(B)", ["(A)", "(D)"]),
            (MCQA, "rain", ["fog", "snow"]),
            (MCQA, "B. rain", ["A. fog", "C"]),
            (KINDS["math"][0], "6", ["5", "-6", "0.6", "60"]),
            (KINDS["string_match"][0], "red car", ["van", "blue car"]),
            (KINDS["temporal"][0], "12 to 18", ["1 to 5", "10 to 18", "20 to 21"]),
            (KINDS["qwen"][0], str(BOX), ["[600, 600, 900, 900]", "[100, 100, 300, 400]"]),
        ]
    ),
    st.sampled_from([" or ", ", or maybe ", " / ", "; ", " and ", ", ", ". Or perhaps ", "\nor "]),
    st.sampled_from(
        ["{}", "<answer>{}</answer>", "Answer: {}", "The answer is {}.", "<|begin_of_box|>{}<|end_of_box|>"]
    ),
    st.data(),
)
def test_a_hedge_never_earns_as_much_as_the_right_answer_alone(case, join, frame, data):
    row, right, others = case
    candidates = data.draw(st.permutations([right, *data.draw(st.sets(st.sampled_from(others), min_size=1))]))
    assert score(row, frame.format(right)).reward == 1
    assert score(row, frame.format(join.join(candidates))).reward < 1


LOOPS = [
    *PIECES,
    *(
        " ",
        "*",
        "_",
        "1",
        "1,",
        "(1,",
        "[",
        "{'",
        "'",
        "a",
        "A ",
        "|",
        "$",
        "\\",
        "\\boxed{}",
        "\\text{",
        "\\[",
    ),
    *(
        "start 1 ",
        "1 min ",
        "<|a|>",
        "```[1,2,3,4]```",
        '": "</think>',
        "Answer: ",
        "B. ",
        "answer\n",
        "\n",
        "rain ",
        ". or ",
    ),
]


@pytest.mark.parametrize("row", [row for row, _ in KINDS.values()], ids=KINDS)
@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(LOOPS), min_size=1, max_size=2).map("".join),
    st.sampled_from(["{}", "<answer>{}</answer>", "Answer: B {}", "\\boxed{{{}}}"]),
)
def test_time_is_linear_in_the_length_of_any_repetition(row, loop, frame):
    """A quadratic reader would need some 10^10 steps for one of these, and run into the test's timeout."""
    assert 0 <= score(row, frame.format(loop * (120_000 // len(loop)))).reward <= 1
