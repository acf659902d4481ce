"""Legal input that swells as it is read does not add up to more than a worker's bound."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc
import numpy as np
import pytest

from tests.support import raw
from tests.support.loops import looping
from tests.support.rows import BOX_ROW, check_numbered, numbered_pairs
from tests.support.servers import TRACKSCORE, Server, faulty_server, wait_until
from tests.tools.datasets.sources import write_lines
from trackscore import Client
from trackscore._protocol.wire import SERVICE_NAME
from trackscore._rows import Encoder
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.metrics import overlaps

MIB = 1 << 20


def peak_bytes(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024


def test_looping_completions_from_many_clients_take_the_memory_of_one():
    # A sixteenth of the largest size, to be quick. Alone, each takes 10 to 40 MiB.
    names = ["tracks", "junk", "qwen", "salvaged", "gemini", "boxes", "markdown", "math"]
    pairs = [looping(name, size=MIB // 2) for name in [*names, "temporal"] + ["molmo"] * 7]

    def score(pair):
        with Client(server.target, timeout_seconds=250) as client:
            return client.score(pair[0], [pair[1]])[0]

    with Server() as server, ThreadPoolExecutor(len(pairs)) as pool:
        (worker,) = server.workers()
        # What the worker imports on first use is not counted.
        score(looping("tracks", size=1000))
        before = peak_bytes(worker)
        scores = pool.map(score, pairs)
        with Client(server.target) as ordinary:
            check_numbered(ordinary.score_groups(numbered_pairs(range(50))), 50)
        assert "too_large" not in [score.reason for score in scores]
        # All at once, they would take over 400 MiB.
        assert peak_bytes(worker) - before < 200 * MIB


def test_two_requests_that_swell_when_parsed_are_not_taken_at_once():
    group = raw.group(0)
    group.predictions[0].text = "work 200"
    # Two million empty frames: 4 MB on the wire.
    group.predictions[1].tracks.tracks.add().MergeFromString(b"\x12\x00" * 2_000_000)
    with faulty_server() as server, raw.connect(server.target) as stub:
        first, second = raw.OpenStream(stub), raw.OpenStream(stub)
        first.send(group)
        wait_until(lambda: "working" in server.log)
        second.send(group)
        assert second.rest()[2] == "overloaded"
        with Client(server.target) as ordinary:
            check_numbered(ordinary.score_groups(numbered_pairs(range(5))), 5)


def ordered(text):
    group = raw.group(0)
    group.predictions[0].text = text
    return group


def test_a_worker_near_its_bound_finishes_its_oldest_request_and_hands_back_the_others():
    overloaded = ([], grpc.StatusCode.UNAVAILABLE, "overloaded")
    with faulty_server() as server, raw.connect(server.target) as stub, Client(server.target) as client:
        stub.ScoreBatch(pb.ScoreBatchRequest(groups=[ordered("allow_memory 100")]))
        oldest, growing, large = (raw.OpenStream(stub) for _ in range(3))
        oldest.send(ordered("work 200"))
        wait_until(lambda: "working" in server.log)
        # One that may swell past the mark is never parsed, and one that grows past it is stopped.
        large.send(raw.group(1, size=1, padding=7 * MIB))
        assert large.rest() == overloaded
        growing.send(ordered("hoard 150 200"))
        assert growing.rest() == overloaded
        check_numbered(client.score_groups(numbered_pairs(range(5))), 5)
        assert not oldest.call.done()
        oldest.call.cancel()

        # Each of these is past the mark alone, so they take turns.
        with ThreadPoolExecutor(3) as pool:
            results = pool.map(lambda _: score_alone(server, "hoard 150 0.2"), range(3))
            assert [score.reason for score in results] == ["no_answer"] * 3


def score_alone(server, text):
    with Client(server.target) as client:
        return client.score(BOX_ROW, [text])[0]


def test_idle_streams_do_not_keep_their_last_results():
    echoed = '<answer>{"tracks": [], "note": "' + "x" * (7 * MIB) + '"}</answer>'
    group = Encoder().group(BOX_ROW, [echoed] * 2, details=True)
    with Server() as server, raw.connect(server.target, ("grpc.max_receive_message_length", -1)) as stub:
        (worker,) = server.workers()
        before, streams = worker.memory_info().rss, [raw.OpenStream(stub) for _ in range(16)]
        for stream in streams:
            stream.send(group)
            assert next(response for response in stream.call if response.results).ByteSize() > 14 * MIB
        # Kept, they would take over 220 MiB.
        assert worker.memory_info().rss - before < 170 * MIB


@pytest.mark.parametrize("method", ["ScoreBatch", "ScoreStream"])
def test_the_largest_messages_from_any_number_of_callers_stay_within_the_bound_on_arrivals(method):
    limits = {"max_message_bytes": 8 * MIB, "max_completion_bytes": 4 * MIB, "max_calls": 4}
    request = pb.ScoreBatchRequest(groups=[raw.group(0, size=2, padding=4 * MIB - 1000)]).SerializeToString()

    def send(_):
        with raw.connect(server.target) as stub, suppress(grpc.RpcError):
            name = f"/{SERVICE_NAME}/{method}"
            if method == "ScoreBatch":
                return stub.channel.unary_unary(name)(request)
            return list(stub.channel.stream_stream(name)(iter([request])))

    flags = [f"--set=limits.{name}={value}" for name, value in limits.items()]
    with Server(*flags) as server, ThreadPoolExecutor(60) as pool:
        (worker,) = server.workers()
        before = peak_bytes(worker)
        assert any(list(pool.map(send, range(60))))
        # The formula of docs/reference/server.md, and room to score. All at once, they would take 960 MiB.
        assert peak_bytes(worker) - before < 2 * (4 + 16) * 8 * MIB + 200 * MIB


def test_a_report_of_a_loop_against_the_most_objects_fits_in_memory(server, tmp_path):
    # As one table, these 256 x 17,500 pairs would take 36 MB for each of a dozen arrays.
    row, completion = looping("tracks", objects=256, size=MIB // 2)
    rollouts = write_lines(tmp_path / "step.jsonl", [{**row, "completion": completion}])
    command = [*TRACKSCORE, "report", rollouts, "-o", tmp_path / "page.html", "--target", server.target]
    # Through a small parent, since a process's peak starts from that of the one that started it.
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    measure += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    kibibytes = subprocess.check_output([sys.executable, "-c", measure, *command]).split()[-1]
    assert int(kibibytes) * 1024 < 350 * MIB


def test_pairs_taken_in_blocks_are_those_taken_together(monkeypatch):
    rng = np.random.default_rng(0)
    truth, predicted = (overlaps.Detections(np.sort(rng.integers(6, size=n)), np.arange(n)) for n in (20, 90))
    table = rng.random((20, 90)) * (rng.random((20, 90)) < 0.4)
    monkeypatch.setattr(overlaps, "_PAIRS_AT_ONCE", 16)
    found = overlaps.find_overlaps(truth=truth, predicted=predicted, similarity=lambda a, b: table[a, b])
    expected = (table * (truth.frames[:, None] == predicted.frames)).nonzero()
    assert np.array_equal((found.true_index, found.predicted_index), expected)
