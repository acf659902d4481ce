"""Both judged verifiers against a real model, served on the CPU.

So small a model is a poor judge (docs/rewards/judge.md). These tests ask only what it can do.
"""

import pytest

from tests.models import judging

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    with judging.served(MODEL, tmp_path_factory.mktemp("judge")) as config:
        yield config


def test_its_verdicts_are_read_and_become_the_rewards(config):
    scores = judging.scores(judging.judge_rows(2), config)
    assert [(score["error"], score["reason"]) for score in scores] == [(None, None)] * 4
    assert [score["reward"] for score in scores] == [
        "yes" in score["judge_reply"].lower() for score in scores
    ]


def test_a_caption_that_tells_earns_more_than_one_that_does_not(config):
    row = judging.caption_rows()[1]
    row["completions"].append("A weather map of an ocean fills the screen.")
    telling, unrelated = judging.scores([row], config)
    assert (telling["reason"], unrelated["reason"]) == (None, None)
    assert telling["reward"] > unrelated["reward"]
