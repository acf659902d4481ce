"""What captions earn, and which questions the reader gets."""

import json
import re
import uuid
from collections import Counter

import pytest

from tests.support.judges import quoted_after
from tests.support.rows import rewards
from tests.support.scoring import ENCODER
from tests.support.shared import shared
from trackscore_server.verifiers.caption import questions_asked

QUESTIONS = [
    {"question": "Which animal?", "options": ["cat", "dog", "duck"], "answer": "C"},
    {"question": "Which colour?", "options": ["blue", "green"], "answer": "green"},
]
PAIRS = [
    ["Which animal?\n   - A) cat\n   - B) dog\n   - C) duck", "C"],
    ["Which colour?\nA) blue\nB) green", "B"],
]
ROW = {"verifier": "caption", "questions": QUESTIONS}


def asked_of(row):
    return questions_asked(ENCODER.group(row).caption)


def numbered(count):
    return [
        {"question": f"Q{n}?", "options": [f"{x}{n}" for x in "wxyz"], "answer": "A"} for n in range(count)
    ]


def test_the_reward_is_the_share_that_the_reader_gets_right(client, judge):
    captions = ["<think>a cat?</think>A green duck.", "<answer>A blue duck.</answer>", "A duck.", "A lake."]
    scores = client.score(ROW, captions)
    assert [(s.reward, s.figures["could_not_tell"]) for s in scores] == [(1, 0), (0.5, 0), (0.5, 0.5), (0, 1)]
    assert re.fullmatch(
        r"1\. right \(duck\): Answer: .\n2\. wrong \(blue\): Answer: .", scores[1].judge_reply
    )
    assert {quoted_after("Caption", call.prompt)[0] for call in judge.calls} == {
        *("A green duck.", "A blue duck.", "A duck.", "A lake.")
    }


def test_every_caption_gets_the_same_eight_questions_in_the_same_form(client, judge):
    client.score({"verifier": "caption", "questions": numbered(30)}, ["one", "two", "three"])
    forms = Counter(call.prompt.partition("Question:")[2] for call in judge.calls)
    assert list(forms.values()) == [3] * 8
    assert all("\nE) the caption does not say\n" in form for form in forms)


def test_no_letter_pays_a_caption_that_tells_the_reader_what_to_pick():
    """Every gold is A, as in a careless dataset."""
    rows = [{"questions": [*numbered(7), {**numbered(1)[0], "question": f"Row {n}?"}]} for n in range(100)]
    letters = Counter(one.letter for row in rows for one in asked_of(row))
    assert letters.keys() == set("ABCD") and max(letters.values()) < 0.3 * 800
    assert all(one.options[one.right].startswith("w") for row in rows for one in asked_of(row))


@pytest.mark.parametrize("last", ["All of the above", "Both A and B"])
def test_options_that_refer_to_others_keep_their_places(last):
    options = ["cat", "dog", "duck", last]
    rows = [{"questions": [{"question": f"{n}?", "options": options, "answer": "D"}]} for n in range(8)]
    assert {asked_of(row)[0].options for row in rows} == {tuple(options)}


def test_an_empty_or_overlong_or_cut_off_caption_is_0_with_no_call(client, judge):
    scores = client.score(ROW, ["", "<answer></answer>", "<think>green duck", "green duck " + "é" * 8000])
    assert [(s.reward, s.reason) for s in scores] == [
        (0, r) for r in ("no_answer", "no_answer", "cut_off", "too_large")
    ]
    assert not judge.calls


def test_a_reply_is_read_as_mcqa_reads_one_and_a_derailed_question_is_not_right(client, judge):
    def reader(call):
        if "ball" in call.prompt or "plain scene" in call.prompt:
            call.say()
        else:
            call.say("As I see it, the answer is duck." if "animal" in call.prompt else "A or B")

    judge.reset(reader)
    (score,) = client.score(ROW, [f"{uuid.uuid4()}"])
    assert (score.reward, score.reason) == (0.5, "judge_derailed")


@pytest.mark.parametrize(
    "row",
    [
        {"questions": QUESTIONS},
        {"ground_truth": json.dumps(ROW)},
        {"reward_model": {"ground_truth": PAIRS}},
        {"reward_model": {"ground_truth": json.dumps(PAIRS)}},
        {
            "ground_truth": [
                {"question": q["question"], "choices": q["options"], "answer": q["answer"]} for q in QUESTIONS
            ]
        },
        {"qa_list": [[question.replace("   - ", "\xa0 \u2013\xa0"), letter] for question, letter in PAIRS]},
        {"qa_list": [{"question": question, "answer": letter} for question, letter in PAIRS]},
        {
            "message": json.dumps(
                [{"role": "user"}, {"role": "answer", "content": repr([*map(tuple, PAIRS)])}]
            )
        },
    ],
)
def test_caprls_layouts_are_read_alike_without_naming_a_verifier(row):
    assert asked_of(row) == asked_of(ROW)


def test_caprls_own_sample_is_read(client, judge):
    for record in json.loads(shared("data/caprl/qa_sample.json").read_text()):
        assert len(asked_of(record)) == len(record["qa_list"])
        assert rewards(client.score(record, ["..."])) == [0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"answer": "E"}, "questions[1]: its answer 'E' is not among the options (A, B)"),
        ({"answer": None}, "questions[1]: its answer '' is not among"),
        ({"question": " "}, "questions[1]: the question is missing or blank"),
        ({"question": "?" * 16_000}, "questions[1]: the question with its options: 16,009 bytes"),
        ({"options": ["one"]}, "questions[1]: it has 1 options, and needs 2 to 25"),
        ({"options": ["green", ""]}, "questions[1]: each option needs"),
        ({"options": None}, "questions[1]: it has no options"),
    ],
)
def test_a_wrong_question_makes_its_row_invalid(client, judge, change, cause):
    (score,) = client.score({**ROW, "questions": [QUESTIONS[0], QUESTIONS[1] | change]}, ["A duck."])
    assert score.reward is None and cause in score.error and not judge.calls


@pytest.mark.parametrize(
    ("questions", "cause"),
    [
        ([], "at least one question"),
        ([{}] * 257, "257 questions: the limit is 256"),
        ("[(", "must be a list"),
    ],
)
def test_a_wrong_list_of_questions_makes_its_row_invalid(client, questions, cause):
    assert cause in client.score({**ROW, "questions": questions}, ["A duck."])[0].error
