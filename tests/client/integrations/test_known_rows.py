"""A row that comes with each of its rollouts is read once, and remembering it never changes a reward."""

import json
import uuid

import pytest

from tests.client.integrations.callers import by_openrlhf, by_slime, by_verl
from tests.client.integrations.samples import HALF_BOX, PERFECT_BOX, ROLLOUTS
from tests.support.rows import BOX_ROW, make_row
from trackscore import _rows
from trackscore.integrations import _known_rows, openrlhf
from trackscore.integrations._known_rows import Recent, identity

ONE_A_CALL = [by_verl, by_openrlhf, by_slime]


def new_row(**columns):
    return {**BOX_ROW, "uuid": str(uuid.uuid4()), **columns}


@pytest.fixture
def conversions(monkeypatch):
    """The verifier of each row that was turned into a message."""
    converted, write = [], _rows.Encoder._write

    def counting(self, group, sample, *rest):
        converted.append(sample.verifier)
        return write(self, group, sample, *rest)

    monkeypatch.setattr(_rows.Encoder, "_write", counting)
    return converted


@pytest.mark.parametrize("call", [by_verl, by_slime])
def test_a_row_is_converted_once_however_far_apart_its_rollouts_come(call, conversions):
    label = json.dumps(new_row())
    assert [call([label], [text]) for text in (PERFECT_BOX, HALF_BOX) * 2] == [[1], [0.5]] * 2
    assert conversions == ["tracks"]


def test_so_it_is_for_openrlhf(conversions):
    assert by_openrlhf([json.dumps(new_row())] * 4, [PERFECT_BOX, HALF_BOX] * 2) == [1, 0.5] * 2
    assert conversions == ["tracks"]


@pytest.mark.parametrize("call", ONE_A_CALL)
@pytest.mark.parametrize(("limit", "value"), [("_MOST_ROWS", 2), ("_MOST_BYTES", 0)])
def test_forgetting_changes_no_reward(call, limit, value, monkeypatch):
    monkeypatch.setattr(_known_rows, limit, value)
    _known_rows._rows.clear()
    rows, texts, rewards = zip(*(ROLLOUTS[::2] + ROLLOUTS[1::2]) * 2, strict=True)
    assert call([json.dumps(row) for row in rows], texts) == list(rewards)


@pytest.mark.parametrize("call", ONE_A_CALL)
def test_long_rows_that_differ_in_one_character_are_not_confused(call):
    labels = [json.dumps(make_row("box", [[0, 0, right, 1000]], note="x" * 9000)) for right in (500, 800)]
    assert hash(identity(labels[0])) == hash(identity(labels[1]))
    assert call(labels * 2, [PERFECT_BOX] * 4) == [0.5, 0.8] * 2


@pytest.mark.parametrize("call", ONE_A_CALL)
def test_clients_with_other_options_do_not_share_what_they_read(call):
    label = json.dumps(new_row())
    assert [call([label], [HALF_BOX], format_weight=weight) for weight in (0, 0.5)] == [[0.5], [0.75]]


def test_a_row_that_the_trainer_changes_in_place_is_read_again():
    row, reward = make_row("box", [[0, 0, 1000, 1000]]), openrlhf.Reward()
    rewards = []
    for right in (1000, 500, 1000):
        row["objects"][0]["targets"][0]["bbox"][2] = right
        rewards.append(reward([f"Go: {PERFECT_BOX}"], ["Go: "], [row])["rewards"])
    assert rewards == [1, 0.5, 1]


@pytest.mark.parametrize(("one", "other"), [(1, True), (1, 1.0), ("1", 1), ([1], (1,)), ({}, None), ({}, ())])
def test_values_that_only_look_alike_have_different_identities(one, other):
    assert identity({"gold": one}) == identity({"gold": one}) != identity({"gold": other})


def is_remembered(recent, key):
    made = []
    recent.get(key, lambda: made.append(key))
    return not made


def test_the_row_that_went_unused_longest_makes_room(monkeypatch):
    monkeypatch.setattr(_known_rows, "_MOST_ROWS", 2)
    recent = Recent()
    assert [is_remembered(recent, key) for key in "abacab"] == [False, False, True, False, True, False]


def test_large_rows_are_limited_by_their_bytes(monkeypatch):
    monkeypatch.setattr(_known_rows, "_MOST_BYTES", 5000)
    recent = Recent()
    first, second, third, huge = (
        identity({"row": letter * size})
        for letter, size in zip("abcd", (2000, 2000, 2000, 6000), strict=True)
    )
    assert not any(is_remembered(recent, key) for key in (first, second, third, huge, huge))
    assert [is_remembered(recent, key) for key in (second, third, first)] == [True, True, False]


def test_a_row_that_cannot_be_compared_is_never_remembered():
    recent, key = Recent(), identity({"row": lambda: None})
    assert [is_remembered(recent, key) for _ in range(2)] == [False, False]
