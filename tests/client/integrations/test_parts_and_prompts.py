"""Each adapter hands on the parts in its trainer's way, and sends the prompt where a reward needs it."""

import json
import pickle
from types import SimpleNamespace

import pytest

from tests.client.integrations.callers import easyr1_results, slime_sample, together
from tests.client.integrations.samples import GROUNDED, GROUNDED_ROLLOUTS, INVALID_ROW, SUM_ROW
from tests.support.judges import MockJudge, quoted_after
from tests.support.servers import Server
from tests.support.shared import ROOT
from trackscore.integrations import openrlhf, slime, swift, trl, verl

NAMES = ["answer", "evidence"]
TEXTS = [*GROUNDED_ROLLOUTS, r"\boxed{6}"]
LABELS = [json.dumps(row) for row in [GROUNDED] * len(GROUNDED_ROLLOUTS) + [SUM_ROW]]
ANSWER, EVIDENCE = ([parts[index] for parts in GROUNDED_ROLLOUTS.values()] for index in (0, 1))
WHOLE = [(answer + 2 * evidence) / 3 for answer, evidence in GROUNDED_ROLLOUTS.values()]
BY_FUNCTION = [[*ANSWER, None], [*EVIDENCE, None], [None] * len(ANSWER) + [1]]
BY_KEY = {
    "parts/answer": [*ANSWER, 0],
    "parts/evidence": [*EVIDENCE, 0],
    "parts/whole": [0] * len(ANSWER) + [1],
}


def parts_in(results):
    names = dict.fromkeys(name for result in results for name in result if name.startswith("parts/"))
    return {name: [result.get(name) for result in results] for name in names}


def test_trl_logs_the_parts_with_no_option_set():
    logged = {}
    rewards = trl.Reward()(completions=TEXTS, ground_truth=LABELS, log_metric=logged.__setitem__)
    assert rewards == pytest.approx([*WHOLE, 1])
    assert logged["trackscore/parts/evidence"] == pytest.approx(sum(EVIDENCE) / len(EVIDENCE))


def test_trls_functions_share_one_request_a_step_and_never_an_earlier_steps_scores(group_sizes):
    functions = pickle.loads(pickle.dumps(trl.Reward().parts(*NAMES, "whole")))
    assert [function.__name__ for function in functions] == [*NAMES, "whole"]
    for step in (1, 2):
        assert [function(completions=TEXTS, ground_truth=LABELS) for function in functions] == BY_FUNCTION
        assert sum(group_sizes) == step * len(TEXTS)
    functions[0](completions=TEXTS, ground_truth=LABELS)
    invalid = [json.dumps(INVALID_ROW)] * len(TEXTS)
    assert [function(completions=TEXTS, ground_truth=invalid) for function in functions[1:]] == [
        [None] * len(TEXTS)
    ] * 2


def test_a_part_that_would_train_nothing_is_warned_of(caplog):
    trl.Reward().parts("evidence")[0](completions=TEXTS, ground_truth=LABELS)
    assert "no reward function gives the parts ['answer', 'whole']" in caplog.text


def test_swifts_classes_share_one_request_a_step(group_sizes, monkeypatch):
    monkeypatch.setenv("TRACKSCORE_SWIFT_OPTIONS", json.dumps({"parts": NAMES}))
    classes = swift.reward_classes()
    assert list(classes) == ["trackscore", "trackscore_answer", "trackscore_evidence", "trackscore_whole"]
    whole, *parts = [
        function(TEXTS, ground_truth=LABELS) for function in [make() for make in classes.values()]
    ]
    assert (whole, parts, sum(group_sizes)) == (pytest.approx([*WHOLE, 1]), BY_FUNCTION, len(TEXTS))


def test_verl_and_openrlhf_give_every_rollout_the_same_keys():
    pairs, reward = list(zip(TEXTS, LABELS, strict=True)), openrlhf.Reward(parts=NAMES)
    assert parts_in(together([verl.compute_score("any", *pair, parts=NAMES) for pair in pairs])) == BY_KEY
    assert (
        parts_in([reward([f"Go: {text}"], ["Go: "], [label])["extra_logs"] for text, label in pairs])
        == BY_KEY
    )
    assert parts_in(together([verl.compute_score("any", *pair) for pair in pairs])) == {}
    with pytest.raises(ValueError, match="parts must be a list"):
        openrlhf.Reward(parts="answer")


def test_easyr1_and_slime_get_the_parts_that_each_row_has():
    expected = {"parts/answer": [*ANSWER, None], "parts/evidence": [*EVIDENCE, None]}
    assert parts_in(easyr1_results(LABELS, TEXTS)) == expected
    samples = [slime_sample(*pair) for pair in zip(LABELS, TEXTS, strict=True)]
    (results,) = together([slime.reward(SimpleNamespace(reward_key="reward"), samples)])
    assert parts_in(results) == expected and [one["reward"] for one in results] == pytest.approx([*WHOLE, 1])


def chat(prompt):
    return [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}]


def by_trl(label, prompts, text, **options):
    return trl.Reward(**options)(
        list(map(chat, prompts)), [text] * len(prompts), ground_truth=[label] * len(prompts)
    )


def by_swift(label, prompts, text, **options):
    messages = [[*chat(prompt), {"role": "assistant", "content": text}] for prompt in prompts]
    return swift.Trackscore(**options)(
        [text] * len(prompts), ground_truth=[label] * len(prompts), messages=messages
    )


def by_verl(label, prompts, text, **options):
    calls = [verl.compute_score("any", text, label, {"question": prompt}, **options) for prompt in prompts]
    return [result["score"] for result in together(calls)]


def by_slime(label, prompts, text, **options):
    samples = [SimpleNamespace(prompt=prompt, response=text, label=label, metadata={}) for prompt in prompts]
    return together([slime.reward(SimpleNamespace(trackscore=options), sample) for sample in samples])


def by_openrlhf(label, prompts, text, **options):
    reward = openrlhf.Reward(**options)
    return [reward([prompt + text], [prompt], [label])["rewards"] for prompt in prompts]


@pytest.fixture(scope="module")
def judged():
    plugin = f"--set=plugins.echo.function={ROOT}/tests/server/plugins/rewards.py:echoes_prompt"
    with MockJudge() as judge, Server(*judge.flags(), plugin) as server:
        yield judge, server.target


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize("call", [by_trl, by_swift, by_verl, by_slime, by_openrlhf])
def test_rollouts_with_equal_rows_are_each_scored_with_their_own_prompt(judged, call, is_recorded, tmp_path):
    (judge, target), prompts = judged, ["Say duck. ", "Say goose. ", "Say duck. "]
    options = {"target": target, **({"record": str(tmp_path)} if is_recorded else {})}
    for row in ({"verifier": "echo"}, {"parts": {"only": {"verifier": "echo"}}}):
        assert call(json.dumps({**row, "source_id": "shared"}), prompts, "duck", **options) == [1, 0, 1]
    judge.reset()
    row = {"verifier": "judge", "expected_answer": "bird"}
    assert call(json.dumps(row), prompts, f"a bird {tmp_path.name}", **options) == [1] * 3
    asked = sorted(quoted_after("Question", one.prompt)[0] for one in judge.calls)
    assert asked == ["Say duck.", "Say goose."]
