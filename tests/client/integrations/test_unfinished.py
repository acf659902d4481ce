"""Reasoning that never reached its answer is not paid, by what each trainer tells or shows."""

import asyncio
import itertools
from types import SimpleNamespace

import pytest

from tests.client.integrations.callers import by_easyr1, by_trl, by_verl, easyr1_module, together
from tests.client.integrations.samples import CLOSED, DRAFT, PLAIN
from tests.client.integrations.samples import SUM_ROW as ROW
from trackscore.integrations import openrlhf, slime, swift, trl, verl

OPENING = "<|im_start|>user\nWell?<|im_end|>\n<|im_start|>assistant\n<think>\n"
NOT_OPENING = OPENING + "\n</think>\n\n"
_fresh_timeouts = itertools.count(61)


@pytest.fixture(params=[by_trl, by_verl, by_easyr1])
def run(request):
    """One run of a trainer that tells nothing. It takes the texts of each row, by the row's number."""
    # Adapters keep one client, and what it has learnt, for each set of options.
    options, reward = {"timeout_seconds": next(_fresh_timeouts)}, trl.Reward()

    def step(texts_by_row):
        rows = [{**ROW, "uuid": str(number)} for number, texts in texts_by_row.items() for _ in texts]
        texts = [text for texts in texts_by_row.values() for text in texts]
        if request.param is by_trl:
            return reward([[{"role": "user", "content": "Well?"}]] * len(texts), texts, ground_truth=rows)
        return request.param(rows, texts, **options)

    return step


def test_a_few_closing_tags_show_that_a_rows_prompt_opens_the_reasoning_and_that_is_remembered(run):
    assert run({1: [DRAFT, CLOSED, CLOSED, CLOSED], 2: [PLAIN] * 2}) == [0, 1, 1, 1, 1, 1]
    assert run({1: [DRAFT] * 2, 2: [PLAIN] * 2}) == [0, 0, 1, 1]


def test_a_group_is_judged_as_a_whole_although_the_last_was_smaller(run):
    run({1: [PLAIN] * 2})
    assert run({2: [DRAFT] * 2 + [CLOSED] * 6}) == [0] * 2 + [1] * 6


def test_stray_tags_never_add_up_to_that(run):
    for _ in range(5):
        assert run({1: [CLOSED, *[PLAIN] * 15]}) == [1] * 16


def test_when_nearly_all_first_rows_open_it_ceasing_to_close_it_gains_nothing(run, caplog):
    run({number: [CLOSED] * 3 if number % 20 else [DRAFT] * 3 for number in range(40)})
    for number in (100, 101):
        assert run({number: [DRAFT, PLAIN, CLOSED]}) == [0, 0, 1]
    assert caplog.text.count("prompt_opens_reasoning") == 1


def test_hard_rows_at_the_start_do_not_decide_for_the_whole_run(run):
    run({number: [CLOSED if number % 6 else DRAFT] * 3 for number in range(36)})
    run({number: [CLOSED] * 3 for number in range(36, 72)})
    assert run({100: [DRAFT]}) == [0]


def test_plain_prompts_in_a_mixed_run_are_still_paid(run, caplog):
    run({number: [CLOSED if number % 3 else PLAIN] * 4 for number in range(60)})
    assert run({0: [PLAIN], 1: [DRAFT], 100: [PLAIN]}) == [1, 0, 1]
    assert not caplog.text


@pytest.mark.parametrize("call", [by_trl, by_verl, by_easyr1])
def test_the_option_settles_it_either_way(call):
    texts = [PLAIN, CLOSED, CLOSED, CLOSED]
    assert call([ROW] * 4, texts, prompt_opens_reasoning=False) == [1, 1, 1, 1]
    assert call([ROW], [PLAIN], prompt_opens_reasoning=True) == [0]


def test_prompts_with_one_gold_are_told_apart():
    texts, chats = [CLOSED] * 3 + [DRAFT, PLAIN], [[{"role": "user", "content": word}] for word in "aaaab"]
    assert trl.Reward()(chats, texts, ground_truth=[ROW] * 5) == [1, 1, 1, 0, 1]
    calls = [
        verl.compute_score("math_dapo", text, "6", {"index": index}, timeout_seconds=59)
        for text, index in zip(texts, [0, 0, 0, 0, 1], strict=True)
    ]
    assert [result["score"] for result in together(calls)] == [1, 1, 1, 0, 1]


def test_trl_shows_it_by_a_text_prompt_by_its_ids_or_by_a_parsed_chat():
    assert trl.Reward()([OPENING, NOT_OPENING], [DRAFT, PLAIN], ground_truth=[ROW] * 2) == [0, 1]
    reward, ids = trl.Reward(), [[7, 8, 2], [7, 8, 9, 2], [7, 8, 9, 9]]
    assert reward(None, [PLAIN, PLAIN, DRAFT], completion_ids=ids, ground_truth=[ROW] * 3) == [1, 1, 0]
    assert reward(None, [DRAFT], completion_ids=ids[2:], ground_truth=[ROW]) == [0]
    parsed = [
        [{"role": "assistant", "reasoning_content": text, "content": PLAIN}] for text in ("Hm.", "", None)
    ]
    assert trl.Reward(prompt_opens_reasoning=True)(None, parsed, ground_truth=[ROW] * 3) == [1, 1, 0]


def test_ids_that_end_in_stop_strings_tell_nothing():
    ids = [[1] * length + [last] for length, last in zip(range(8), range(10, 18), strict=True)]
    assert trl.Reward()(None, [PLAIN] * 8, completion_ids=ids, ground_truth=[ROW] * 8) == [1] * 8


@pytest.mark.parametrize(
    ("rollouts", "rewards"),
    [
        ([(PLAIN, 40), (DRAFT, 1024), (DRAFT + r" see \frac{1}", 1024)], [1, 0, 0]),
        ([(PLAIN, 40), *((f"{DRAFT} {word}", 300) for word in ("do", "am", "see"))], [1, 0, 0, 0]),
        ([(PLAIN, 40), ("Answer: 6", 300)], [1, 1]),
        ([(PLAIN, 40), *((f"{word}, {PLAIN}.", 300) for word in ("So", "Now", "Thus"))], [1, 1, 1, 1]),
    ],
)
def test_easyr1_shows_it_by_lengths_that_pile_up_at_the_longest(rollouts, rewards):
    inputs = [{"response": text, "response_length": length, "ground_truth": ROW} for text, length in rollouts]
    results = easyr1_module()[1](inputs, timeout_seconds=next(_fresh_timeouts))
    assert [result["overall"] for result in results] == rewards


@pytest.mark.parametrize(
    ("prompt", "response", "reward"),
    [
        (NOT_OPENING, DRAFT, 0),
        (NOT_OPENING, PLAIN + "<|im_end|>", 1),
        (OPENING, DRAFT + "<|im_end|>", 0),
        (OPENING, CLOSED + " Also, the", 1),
        ("A prompt with no special token: ", PLAIN, 1),
    ],
)
def test_openrlhf_shows_it_by_its_prompt_and_its_end_token(prompt, response, reward):
    assert openrlhf.Reward()([prompt + response], [prompt], [ROW])["rewards"] == reward


@pytest.mark.parametrize("told", [{"finish_reason": ["stop", "length"]}, {"is_truncated": [False, True]}])
def test_swift_tells_it(told, group_sizes):
    assert swift.Trackscore()([DRAFT] * 2, ground_truth=[ROW] * 2, **told) == [1, 0]
    assert group_sizes == [2]


def test_slime_tells_it():
    samples = [
        SimpleNamespace(
            prompt=prompt, response=DRAFT, label=ROW, metadata={}, status=SimpleNamespace(value=status)
        )
        for prompt, status in ((NOT_OPENING, "completed"), (NOT_OPENING, "truncated"), (OPENING, "completed"))
    ]
    assert asyncio.run(slime.reward(SimpleNamespace(), samples)) == [1, 0, 0]
