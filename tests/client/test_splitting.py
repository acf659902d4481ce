from contextlib import ExitStack

import pytest

from tests.support.rows import BOX_ROW, check_numbered, make_row, numbered_group, numbered_pairs, rewards
from tests.support.servers import Server
from trackscore import Client, LimitExceededError, Track, TrackFrame

LIMITS = {
    "max_message_bytes": 20_000,
    "max_completion_bytes": 5_000,
    "max_completions": 10,
    "max_targets": 6,
    "max_detail_frames": 6,
}


@pytest.fixture(scope="module")
def small_client():
    flags = [f"--set=limits.{key}={value}" for key, value in LIMITS.items()]
    with Server(*flags) as server, Client(server.target) as client:
        yield client


@pytest.mark.parametrize("options", [{"size": 75}, {"size": 9, "padding": 4_500}], ids=["count", "bytes"])
def test_a_group_larger_than_a_message_is_split_and_comes_back_whole(small_client, options):
    check_numbered(small_client.score_groups(numbered_pairs(range(12), **options)), 12, **options)


def test_a_group_with_too_much_detail_is_split(small_client):
    pair, expected = numbered_group(0, size=9)
    assert [
        score.object_scores[0].mean_score for score in small_client.score(*pair, details=True)
    ] == expected


@pytest.mark.parametrize(
    "oversized",
    ["x" * 5_001, "é" * 2_501, "x" * 50_000, [Track(frames=[TrackFrame(frame=1)] * 9_000)]],
    ids=["just-over", "in-bytes", "over-a-message", "structured"],
)
def test_an_oversized_completion_is_a_format_failure_among_scored_ones(small_client, oversized):
    (row, (before, after)), expected = numbered_group(0, size=2)
    scores = small_client.score(row, [before, oversized, after])
    assert rewards(scores) == [expected[0], 0, expected[1]]
    assert (scores[1].format_ok, scores[1].reason, scores[1].error) == (False, "too_large", None)


def test_a_completion_at_the_limit_is_scored(small_client):
    (_, (completion,)), expected = numbered_group(0, size=1)
    assert rewards(small_client.score(BOX_ROW, [completion.rjust(5_000)])) == expected


@pytest.mark.parametrize("completions", [[], ["a"], ["a", "b"]])
def test_a_row_larger_than_a_message_is_refused_by_name(small_client, completions):
    row = make_row("pt", [{"size": [200, 200], "counts": [1] * 40_000}])
    with pytest.raises(LimitExceededError, match=r"limits\.max_message_bytes"):
        small_client.score(row, completions)


def test_a_group_of_over_64_megabytes_passes_the_default_limits(client):
    options = {"size": 20, "padding": 4 << 20}
    check_numbered(client.score_groups(numbered_pairs(range(1), **options)), 1, **options)


def test_a_client_follows_the_limits_of_a_server_that_restarts():
    # On an address of its own, so that no other test takes the port between two servers.
    host, low = "--host=127.0.4.2", [f"--set=limits.{key}={value}" for key, value in LIMITS.items()]
    large_row = make_row("pt", [{"size": [200, 200], "counts": [1] * 40_000}])
    cases = [{"size": 75}, {"size": 9, "padding": 4_500}]
    with ExitStack() as stack:
        with Server(host, "--workers=2") as first:
            # Each has learnt the first limits, and meets one kind of surprise.
            clients = [stack.enter_context(Client(first.target, on_error="mask")) for _ in range(4)]
            for client in clients:
                check_numbered(client.score_groups(numbered_pairs(range(40))), 40)
        with Server(host, f"--port={first.port}", "--workers=2", *low):
            for client, options in zip(clients, cases, strict=False):
                check_numbered(client.score_groups(numbered_pairs(range(12), **options)), 12, **options)
            pair, expected = numbered_group(0, size=9)
            assert rewards(clients[2].score(*pair, details=True)) == expected
            assert clients[3].score(BOX_ROW, ["x" * 50_000])[0].reason == "too_large"
            assert "limits.max_message_bytes" in clients[3].score(large_row, ["x"])[0].error
        with Server(host, f"--port={first.port}"):
            assert clients[3].score(large_row, ["x"])[0].reason == "no_answer"
