"""What each adapter adds to a recording. tests/trainers has the same through the real trainers."""

import json
from types import SimpleNamespace

import pytest

from tests.client.integrations.callers import CALLERS, by_openrlhf, by_slime, by_verl, slime_sample, together
from tests.client.integrations.samples import HALF_BOX, MATH_SOURCE, ROLLOUTS, SAMPLES
from tests.support.recordings import groups_in, rollouts_in
from tests.support.rows import BOX_ROW
from trackscore.integrations import openrlhf, slime, swift, trl, verl

ROWS, TEXTS, REWARDS = map(list, zip(*ROLLOUTS, strict=True))


@pytest.mark.parametrize("call", CALLERS)
def test_every_adapter_records_every_verifiers_rollouts(call, tmp_path):
    assert call([json.dumps(row) for row in ROWS], TEXTS, record=str(tmp_path)) == REWARDS
    assert sorted(rollouts_in(tmp_path)) == sorted(zip(TEXTS, REWARDS, strict=True))
    assert len(list(tmp_path.glob("rows/*/*"))) == len(SAMPLES)
    assert {group.partial for group, _ in groups_in(tmp_path)} == {call in (by_verl, by_openrlhf, by_slime)}


def test_trl_gives_the_step_and_keeps_questions_with_one_gold_apart(tmp_path):
    columns = {
        "ground_truth": ["4"] * 4,
        "data_source": [MATH_SOURCE] * 4,
        "images": [["a"], ["a"], ["a"], ["b"]],
    }
    prompts, texts = (
        ["2 + 2?", "1 + 3?", "2 + 2?", "2 + 2?"],
        [rf"\boxed{{{number}}}" for number in (4, 5, 6, 7)],
    )
    reward = trl.Reward(record=tmp_path)
    assert reward(prompts, texts, trainer_state=SimpleNamespace(global_step=12), **columns) == [1, 0, 0, 0]
    assert [
        (group.step, row["prompt"], row["images"], len(group.scores)) for group, row in groups_in(tmp_path)
    ] == [
        (12, "2 + 2?", ["a"], 2),
        (12, "1 + 3?", ["a"], 1),
        (12, "2 + 2?", ["b"], 1),
    ]


def test_ms_swifts_prompt_is_stored_without_the_answer(tmp_path):
    question, texts = {"role": "user", "content": "Go."}, [HALF_BOX, "?"]
    chats = [[question, {"role": "assistant", "content": text}] for text in texts]
    state = SimpleNamespace(global_step=3)
    swift.Trackscore(record=tmp_path)(texts, ground_truth=[BOX_ROW] * 2, messages=chats, trainer_state=state)
    ((group, row),) = groups_in(tmp_path)
    assert (group.step, row["messages"], len(group.scores)) == (3, [question], 2)


def test_verl_gives_the_step_and_the_question_in_extra_info(tmp_path):
    infos = [{"question": "2 + 2?", "max_global_steps": step} for step in (5, 6)]
    together([verl.compute_score(MATH_SOURCE, "?", "4", info, record=str(tmp_path)) for info in infos])
    assert sorted((group.step, row["prompt"]) for group, row in groups_in(tmp_path)) == [
        (5, "2 + 2?"),
        (6, "2 + 2?"),
    ]


def test_openrlhf_and_slime_give_the_prompt(tmp_path):
    openrlhf.Reward(record=tmp_path)([f"Go.{HALF_BOX}"], ["Go."], [BOX_ROW])
    together(
        [slime.reward(SimpleNamespace(trackscore={"record": str(tmp_path)}), slime_sample(BOX_ROW, "?"))]
    )
    assert [row["prompt"] for _, row in groups_in(tmp_path)] == ["Go."] * 2


def test_verl_keeps_questions_with_one_gold_apart_by_their_index(tmp_path):
    infos = [{"index": index, "options": [{"A": "a"}]} for index in (7, 8, 7)]
    options = {"record": str(tmp_path), "data_sources": {"quiz": "mcqa"}}
    results = together([verl.compute_score("quiz", r"\boxed{A}", "A", info, **options) for info in infos])
    assert [result["score"] for result in results] == [1] * 3
    assert sorted(row["extra_info"]["index"] for group, row in groups_in(tmp_path) for _ in group.scores) == [
        7,
        7,
        8,
    ]
