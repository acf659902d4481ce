import itertools
import json
import queue
import subprocess
import sys
import time

import pytest

from tests.support.rows import (
    BOX_ROW,
    LEFT,
    LEFT_HALF,
    check_numbered,
    make_answer,
    make_row,
    numbered_group,
    numbered_pairs,
    rewards,
)
from tests.support.servers import Server, wait_until
from trackscore import Box, Client, InvalidRowError, Point, Track, TrackFrame, TrackscoreError

BROKEN = make_row("box", [[9, 9, 1, 1]])


def test_groups_come_back_in_order(client):
    check_numbered(client.score_groups(numbered_pairs(range(700))), 700)


def test_no_groups_and_no_completions_give_no_scores(client):
    assert list(client.score_groups([])) == []
    assert client.score(BOX_ROW, []) == []


def test_an_endless_input_is_read_only_a_little_ahead(server):
    counter = itertools.count()
    with Client(server.target, max_pending_groups=8) as client:
        results = client.score_groups(numbered_pairs(counter))
        check_numbered(itertools.islice(results, 50), 50)
        time.sleep(0.3)
        results.close()
        assert next(counter) <= 50 + 8 + 1


def test_nothing_is_read_before_the_first_result_is_asked_for(client):
    counter = itertools.count()
    client.score_groups(numbered_pairs(counter))
    assert next(counter) == 0


def test_a_producer_may_wait_for_the_last_result(client):
    indices = queue.Queue()
    indices.put(0)
    results = []
    for scores in client.score_groups(numbered_pairs(iter(indices.get, 5))):
        results.append(scores)
        indices.put(len(results))
    check_numbered(results, 5)


def test_the_producers_exception_comes_after_the_scores_before_it(client):
    def pairs():
        yield from numbered_pairs(range(3))
        raise KeyError("from the dataset")

    results = client.score_groups(pairs())
    check_numbered(itertools.islice(results, 3), 3)
    with pytest.raises(KeyError, match="from the dataset"):
        next(results)


def test_an_invalid_row_raises_in_its_place_and_the_client_goes_on(client):
    results = client.score_groups([*numbered_pairs(range(2)), (BROKEN, ["x"]), *numbered_pairs(range(300))])
    check_numbered(itertools.islice(results, 2), 2)
    with pytest.raises(InvalidRowError, match=r"groups\[2\]: object 1, frame 1: bbox .* is inverted"):
        next(results)
    check_numbered(client.score_groups(numbered_pairs(range(3))), 3)


@pytest.mark.parametrize("row", [BROKEN, "{not json", {"objects": 5}])
def test_a_masked_row_has_an_error_for_each_completion_and_the_stream_goes_on(masking_client, row):
    masked, *rest = masking_client.score_groups([(row, ["a", "b"]), *numbered_pairs(range(2))])
    assert [(score.reward, bool(score.error)) for score in masked] == [(None, True)] * 2
    check_numbered(rest, 2)


def test_structured_tracks_score_as_their_text_does(client):
    row = make_row("ref", [LEFT_HALF, None, LEFT_HALF])
    frames = [TrackFrame(frame=1, point=Point(x=LEFT[0], y=LEFT[1])), TrackFrame(frame=2, hidden=True)]
    structured, text, empty = client.score(
        row, [[Track(id=9, frames=frames)], make_answer("ref", (9, 1, LEFT), (9, 2, None)), []]
    )
    assert structured == text
    assert (structured.reward, empty.reward, empty.format_ok) == (2 / 3, 0, True)


@pytest.mark.parametrize(
    ("frame", "detail"),
    [
        (TrackFrame(frame=1, box=Box(x1=9, x2=1, y2=5)), "entry 1: bbox is not x1 < x2"),
        (TrackFrame(frame=1, point=Point(x=1, y=1)), "entry 1: bbox is missing"),
        (TrackFrame(frame=1, box=Box(x1=float("inf"))), "entry 1: bbox is not 4 numbers within 0 to 1000"),
    ],
)
def test_a_bad_structured_entry_is_a_format_failure(client, frame, detail):
    (score,) = client.score(BOX_ROW, [[Track(id=1, frames=[frame])]])
    assert (score.reward, score.reason, score.reason_detail) == (0, "invalid_entry", detail)


def test_details_come_only_on_request(client):
    (row, completions), expected = numbered_group(1)
    plain, detailed = (client.score(row, completions, details=details)[0] for details in (False, True))
    assert (plain.object_scores, plain.extracted_answer) == (None, None)
    assert (
        json.loads(json.dumps(detailed.to_dict()))["object_scores"][0]["frame_scores"][0]["iou"]
        == expected[0]
    )


@pytest.mark.parametrize("completions", ["one text", [None], [{"role": "assistant"}]])
def test_completions_of_the_wrong_type_are_never_scored_as_zero(masking_client, completions):
    with pytest.raises(TypeError, match="completion"):
        masking_client.score(BOX_ROW, completions)


def test_options_come_from_the_row_then_the_client_then_the_server():
    row, claim = make_row("pt", [LEFT_HALF, None]), make_answer("pt", (1, 2, None))
    bare = make_answer("pt", (1, 1, LEFT)).replace('{"tracks": ', "").replace("]}]}", "]}]")
    settings = [
        "--set=tracks.reward_rule=idf1",
        "--set=tracks.parsing=lenient",
        "--set=tracks.absence_score=0.5",
    ]
    with (
        Server(*settings) as server,
        Client(server.target) as plain,
        Client(server.target, reward_rule="gym", parsing="strict") as overriding,
    ):
        assert rewards(plain.score(row, [claim, bare])) == [0, 1]
        assert rewards(overriding.score(row, [claim, bare])) == [0.25, 0]
        assert rewards(overriding.score({**row, "reward_rule": "idf1"}, [claim, bare])) == [0, 0]
        assert rewards(
            overriding.score({**row, "parsing": "lenient", "absence_score": 0}, [claim, bare])
        ) == [0, 0.5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "localhost"}, "not HOST:PORT"),
        ({"target": "http://localhost:1"}, "not HOST:PORT"),
        ({"target": ""}, "empty"),
        ({"on_error": "zero"}, "on_error"),
        ({"reward_rule": "IDF"}, "one of gym, idf1"),
        ({"timeout_seconds": 0}, "timeout_seconds"),
        ({"token": "two\nlines"}, "printable"),
    ],
)
def test_a_wrong_option_fails_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        Client(**options)


def test_the_target_defaults_to_the_environment(server, monkeypatch):
    monkeypatch.setenv("TRACKSCORE_TARGET", f"localhost:{server.port}")
    with Client() as client:
        check_numbered(client.score_groups(numbered_pairs(range(2))), 2)


def test_a_closed_client_says_so(server):
    with Client(server.target) as client:
        client.score(BOX_ROW, [""])
    with pytest.raises(TrackscoreError, match="closed"):
        client.score(BOX_ROW, [""])


def test_one_client_keeps_every_worker_busy():
    with Server("--workers=3") as server, Client(server.target) as client:
        before = {worker: worker.cpu_times().user for worker in server.workers()}

        def all_have_worked():
            check_numbered(client.score_groups(numbered_pairs(range(200), size=40)), 200, size=40)
            return all(worker.cpu_times().user > seconds + 0.2 for worker, seconds in before.items())

        assert len(before) == 3
        wait_until(all_have_worked, 60)


def test_the_client_imports_only_grpcio_and_protobuf_and_exits_quietly_unclosed(server):
    program = f"""
import sys
from trackscore import Client
client = Client({server.target!r})
results = client.score_groups(iter(lambda: ({{"objects": []}}, ["x"]), None))
next(results)
print([name for name in ("numpy", "msgspec", "trackscore_server") if name in sys.modules])
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (0, "[]\n", "")
