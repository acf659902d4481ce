import json
import pickle
import subprocess
import sys
import threading

import pytest

from tests.client.integrations.samples import (
    HALF_BOX,
    INVALID_CAUSE,
    INVALID_ROW,
    MATH_SOURCE,
    PERFECT_BOX,
    ROLLOUTS,
    SAMPLES,
)
from tests.support.rows import BOX_ROW
from tests.support.servers import closed_port
from trackscore import InvalidRowError, ServerUnavailableError
from trackscore.integrations.trl import Reward

ROWS, TEXTS, REWARDS = map(list, zip(*ROLLOUTS, strict=True))


def as_columns(rows):
    return {name: [row.get(name) for row in rows] for name in {name for row in rows for name in row}}


@pytest.mark.parametrize(
    "columns",
    [
        {"ground_truth": [json.dumps(row) for row in ROWS]},
        {"ground_truth": ROWS},
        {"reward_model": [{"style": "rule", "ground_truth": json.dumps(row)} for row in ROWS]},
        as_columns(ROWS),
        as_columns([row if index % 2 else {"ground_truth": row} for index, row in enumerate(ROWS)]),
    ],
    ids=["JSON", "mapping", "verl's layout", "own columns", "mixed"],
)
def test_every_verifier_is_read_from_every_layout(columns):
    assert (
        Reward()(prompts=["?"] * len(ROWS), completions=TEXTS, trainer_state=object(), **columns) == REWARDS
    )


def test_a_plain_gold_is_routed_by_its_data_source():
    rewards = Reward(data_sources={"mine": "string_match"})(
        completions=[r"\boxed{5 cm}"] * 2, ground_truth=["5"] * 2, data_source=[MATH_SOURCE, "mine"]
    )
    assert rewards == [1, 0]


@pytest.mark.parametrize("own_columns", [False, True])
def test_equal_rows_travel_once_wherever_they_are_in_the_batch(group_sizes, own_columns):
    rows = [json.dumps(sample.row) for sample in SAMPLES] * 2
    columns = as_columns([json.loads(row) for row in rows]) if own_columns else {"ground_truth": rows}
    rewards = Reward()(
        completions=TEXTS[::2] + TEXTS[1::2],
        completion_ids=[[index] for index in range(len(rows))],
        images=[threading.Lock() for _ in rows],
        **columns,
    )
    assert rewards == REWARDS[::2] + REWARDS[1::2]
    assert group_sizes == [2] * len(SAMPLES)


def test_only_the_assistants_turns_are_scored():
    completions = [
        [{"role": "assistant", "content": HALF_BOX}, {"role": "tool", "content": PERFECT_BOX}],
        [{"role": "assistant", "content": [{"type": "text", "text": PERFECT_BOX}, {"type": "image"}]}],
        [{"role": "assistant", "content": None, "tool_calls": []}],
    ]
    assert Reward()(completions=completions, ground_truth=[BOX_ROW] * 3) == [0.5, 1, 0]


def test_an_invalid_row_is_masked_logged_and_left_out_of_the_rates(caplog):
    metrics = {}
    rewards = Reward(name="video")(
        completions=[PERFECT_BOX, PERFECT_BOX, "?", r"\boxed{0.5}"],
        ground_truth=[INVALID_ROW, BOX_ROW, BOX_ROW, SAMPLES[-2].row],
        log_metric=metrics.__setitem__,
    )
    assert rewards == [None, 1, 0, 1]
    assert metrics == {"video/masked": 1 / 4, "video/format_ok": 2 / 3, "video/visibility_accuracy": 1 / 2}
    assert INVALID_CAUSE in caplog.text


def test_an_invalid_row_can_stop_the_run():
    with pytest.raises(InvalidRowError, match=INVALID_CAUSE):
        Reward(on_error="raise")(completions=[PERFECT_BOX], ground_truth=[INVALID_ROW])


def test_a_missing_server_is_not_masked():
    with closed_port() as target, pytest.raises(ServerUnavailableError):
        Reward(target, timeout_seconds=0.2)(completions=[PERFECT_BOX], ground_truth=[BOX_ROW])


def test_a_column_of_another_length_is_refused():
    with pytest.raises(ValueError, match="ground_truth has 1 values for 2 completions"):
        Reward()(completions=["a", "b"], ground_truth=[BOX_ROW])


def test_a_used_reward_pickles_into_another_process_with_its_options():
    reward = Reward(name="video", parsing="lenient")
    batch = {"completions": [HALF_BOX.replace("{", "```json\n{", 1).replace("</", "\n```</")]}
    assert reward(**batch, ground_truth=[BOX_ROW]) == [0.5]
    code = "import pickle, sys; f, batch = pickle.load(sys.stdin.buffer); print(f.__name__, f(**batch))"
    sent = pickle.dumps((reward, {**batch, "ground_truth": [BOX_ROW]}))
    assert subprocess.check_output([sys.executable, "-c", code], input=sent, env={}) == b"video [0.5]\n"
