"""Calls for one rollout each travel as groups, and every call gets its own score or its group's error."""

import asyncio
import itertools
import json
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.client.integrations.samples import INVALID_CAUSE, INVALID_ROW, PERFECT_BOX, ROLLOUTS
from tests.client.test_processes import succeeds_in_a_fork
from tests.support.rows import BOX_ROW, numbered_group
from tests.support.servers import wait_until
from trackscore import AsyncClient, Client, InvalidRowError
from trackscore.integrations import _known_rows, _merging, openrlhf
from trackscore.integrations._merging import Merger, _ThreadMerger

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")
NEVER_SECONDS = 3600


def reward_from(reward, label, text):
    return reward([f"Go: {text}"], ["Go: "], [label])["rewards"]


def test_once_the_size_of_a_group_is_known_a_whole_one_does_not_wait(group_sizes, monkeypatch):
    (_, texts), rewards = numbered_group(0, size=4)

    async def main():
        merger = Merger(AsyncClient())
        await asyncio.gather(*(merger.add({**BOX_ROW, "uuid": "first"}, text, {}) for text in texts))
        monkeypatch.setattr(_merging, "_GATHER_SECONDS", NEVER_SECONDS)
        return await asyncio.gather(*(merger.add(BOX_ROW, text, {}) for text in texts))

    assert [score.reward for score in asyncio.run(main())] == rewards
    assert group_sizes == [4, 4]


def test_calls_that_are_made_together_stay_together_whatever_the_size_of_the_last_group(group_sizes):
    async def main():
        merger = Merger(AsyncClient())
        for number, size in enumerate((4, 6, 3, 1)):
            (row, texts), rewards = numbered_group(number, size=size)
            scores = await asyncio.gather(
                *(merger.add({**row, "uuid": str(number)}, text, {}) for text in texts)
            )
            assert [score.reward for score in scores] == rewards

    asyncio.run(main())
    assert group_sizes == [4, 6, 3, 1]


def test_a_group_whose_calls_are_all_cancelled_does_not_hold_up_the_next():
    async def main():
        merger = Merger(AsyncClient())
        merger.add(BOX_ROW, "lost", {}).cancel()
        return await merger.add(BOX_ROW, PERFECT_BOX, {})

    assert asyncio.run(main()).reward == 1


def test_calls_that_a_closed_loop_left_behind_do_not_hold_up_the_next_loop():
    merger = Merger(AsyncClient())

    async def leave():
        merger.add(BOX_ROW, "lost", {})

    async def score():
        return await merger.add(BOX_ROW, PERFECT_BOX, {})

    asyncio.run(leave())
    assert asyncio.run(score()).reward == 1


def test_a_row_that_is_changed_after_its_call_was_given_up_is_not_remembered_in_its_place():
    async def main():
        merger, row = Merger(AsyncClient()), {**BOX_ROW}
        merger.add(row, PERFECT_BOX, {}).cancel()
        row["objects"] = []
        return [(await merger.add(BOX_ROW, PERFECT_BOX, {})).reward for _ in range(2)]

    assert asyncio.run(main()) == [1, 1]


def test_a_row_that_is_too_large_to_remember_is_let_go(monkeypatch):
    monkeypatch.setattr(_known_rows, "_MOST_BYTES", 1 << 20)
    # No timer may be left to hold its row.
    monkeypatch.setattr(_merging, "_GATHER_SECONDS", 0)

    async def main():
        merger = Merger(AsyncClient())
        for number in range(8):
            await merger.add({**BOX_ROW, "pictures": bytes([number]) * (4 << 20)}, PERFECT_BOX, {})
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        # The last row may still be in use, with its key and its copy.
        assert asyncio.run(main()) < 16 << 20
    finally:
        tracemalloc.stop()


def test_calls_from_a_single_thread_do_not_wait_for_others(monkeypatch):
    merger, client = _ThreadMerger(), Client()
    merger.score(client, BOX_ROW, "")
    monkeypatch.setattr(_merging, "_GATHER_SECONDS", NEVER_SECONDS)
    assert merger.score(client, BOX_ROW, PERFECT_BOX).reward == 1


def is_interrupted(moment, function, *arguments):
    """Presses Ctrl-C at that one of the gathering's calls and returns, which is where a signal lands."""
    moments = itertools.count()

    def profile(frame, event, _):
        if frame.f_code.co_filename == _merging.__file__ and event != "c_call" and next(moments) == moment:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        function(*arguments)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def test_ctrl_c_at_any_moment_does_not_hold_up_or_change_the_rows_next_call(monkeypatch):
    monkeypatch.setattr(_merging, "_RESCUE_SECONDS", 0.01)
    client = Client()
    for moment in itertools.count():
        merger, row = _ThreadMerger(), {**BOX_ROW, "uuid": f"interrupted at {moment}"}
        same_row = dict(row)
        if not is_interrupted(moment, merger.score, client, row, "lost"):
            break
        row["objects"] = []
        assert merger.score(client, same_row, PERFECT_BOX).reward == 1
    assert moment > 10


def test_ctrl_c_at_any_moment_leaves_no_other_thread_waiting(monkeypatch):
    client = Client()

    def interrupt_the_second_of_two(moment):
        merger = _ThreadMerger()
        monkeypatch.setattr(_merging, "_GATHER_SECONDS", 0)
        for _ in range(2):
            merger.score(client, {**BOX_ROW, "uuid": "first"}, "")
        monkeypatch.setattr(_merging, "_GATHER_SECONDS", 0.05)
        with ThreadPoolExecutor(1) as threads:
            first = threads.submit(merger.score, client, BOX_ROW, PERFECT_BOX)
            wait_until(lambda: merger._gatherings._open or first.done())
            was_interrupted = is_interrupted(moment, merger.score, client, BOX_ROW, "lost")
        error = first.exception()
        assert "was interrupted" in str(error) if error else first.result().reward == 1
        return was_interrupted

    assert len(list(itertools.takewhile(interrupt_the_second_of_two, itertools.count()))) > 10


@pytest.fixture
def in_fours(monkeypatch):
    """Calls from threads, which wait for each other until there are four, however busy the machine is."""
    merger, client = _ThreadMerger(), Client()
    for _ in range(4):
        merger.score(client, {**BOX_ROW, "uuid": "first"}, "")
    monkeypatch.setattr(_merging, "_GATHER_SECONDS", NEVER_SECONDS)
    monkeypatch.setattr(_merging, "_RESCUE_SECONDS", NEVER_SECONDS)

    def call(row, texts):
        with ThreadPoolExecutor(4) as threads:
            return [threads.submit(merger.score, client, row, text) for text in texts]

    return call


def test_threads_with_one_row_send_one_group(in_fours, group_sizes):
    (row, texts), rewards = numbered_group(0, size=4)
    assert [call.result().reward for call in in_fours(row, texts)] == rewards
    assert group_sizes == [4]


def test_a_thread_that_completed_a_group_waits_for_others_in_its_next(group_sizes, monkeypatch):
    merger, client = _ThreadMerger(), Client()
    for _ in range(2):
        merger.score(client, {**BOX_ROW, "uuid": "first"}, "")
    monkeypatch.setattr(_merging, "_GATHER_SECONDS", NEVER_SECONDS)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        for name, opener, joiner in (("a", one, other), ("b", other, one)):
            call = merger.score, client, {**BOX_ROW, "uuid": name}, PERFECT_BOX
            opened = opener.submit(*call)
            wait_until(lambda opened=opened: merger._gatherings._open or opened.done())
            assert not opened.done()
            assert joiner.submit(*call).result().reward == opened.result().reward == 1
    assert group_sizes == [1, 1, 2, 2]


def test_a_groups_error_reaches_every_thread(in_fours):
    for call in in_fours(INVALID_ROW, [PERFECT_BOX] * 4):
        with pytest.raises(InvalidRowError, match=INVALID_CAUSE):
            call.result()


def test_each_of_openrlhfs_threads_gets_its_own_reward():
    reward, (rows, texts, rewards) = openrlhf.Reward(), zip(*ROLLOUTS * 16, strict=True)
    with ThreadPoolExecutor(32) as threads:
        got = threads.map(lambda row, text: reward_from(reward, json.dumps(row), text), rows, texts)
        assert tuple(got) == rewards


def test_a_used_reward_can_be_pickled_and_forked():
    def check(reward):
        assert reward_from(reward, BOX_ROW, PERFECT_BOX) == 1

    check(reward := openrlhf.Reward())
    check(pickle.loads(pickle.dumps(reward)))
    # The child must not inherit a lock that another thread holds.
    with _merging.score_with_others.__self__._lock:
        assert succeeds_in_a_fork(check, reward)
