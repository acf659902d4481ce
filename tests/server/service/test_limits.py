"""The default limits, on a worker whose memory is capped."""

import json

import grpc
import psutil
import pytest

from tests.support import raw
from tests.support.rows import LEFT, LEFT_HALF, RIGHT, make_answer, make_entries, make_row, rewards
from tests.support.servers import Server
from trackscore import Client, LimitExceededError
from trackscore.v1 import scoring_pb2 as pb
from trackscore_tools.demo.synthetic import blob_mask

BOX = [100, 100, 1000, 1000]


@pytest.fixture(scope="module")
def capped():
    with Server() as server:
        (worker,) = server.workers()
        worker.rlimit(psutil.RLIMIT_DATA, (1500 << 20,) * 2)
        yield server
        assert server.workers() == [worker]


@pytest.fixture(scope="module")
def client(capped):
    with Client(capped.target) as client:
        yield client


@pytest.mark.parametrize(("objects", "frames"), [(256, 128), (8, 4096)])
@pytest.mark.parametrize("task", ["box", "ref"])
def test_an_indented_perfect_answer_to_the_largest_row_scores_one(client, task, objects, frames):
    shape, place = (BOX, BOX) if task == "box" else (blob_mask(500, 500, 15, (4320, 7680)), [500, 500])
    row = make_row(task, *[[shape] * frames] * objects)
    entries = make_entries(task, *((o + 1, f + 1, place) for o in range(objects) for f in range(frames)))
    answer = json.dumps({"tracks": [{**entry, "visible": True} for entry in entries]}, indent=4)
    (score,) = client.score(row, [f"<answer>{answer}</answer>"], details=True)
    assert (score.reward, sum(len(item.frame_scores) for item in score.object_scores)) == (1, 32_768)


def test_megabytes_of_ids_against_the_most_objects_are_scored(client):
    answer = make_answer("ref", (0, 1, LEFT), *((number, 1, RIGHT) for number in range(1, 100_000)))
    assert len(answer) > 4 << 20
    row = make_row("ref", *[[LEFT_HALF]] * 256, penalize_extra_predictions=False)
    assert rewards(client.score(row, [answer])) == [1 / 256]


@pytest.mark.parametrize("item", ["0", "[]"])
def test_a_completion_full_of_tiny_invalid_entries_is_scored(client, item):
    count = (8 << 20) // (len(item) + 1) - 20
    (score,) = client.score(make_row("box"), [f'<answer>{{"tracks":[{",".join([item] * count)}]}}</answer>'])
    assert (score.reward, score.invalid_entry_count) == (0, count)


@pytest.mark.parametrize(
    ("key", "make"),
    [
        ("max_objects", lambda: make_row("box", *[[BOX]] * 257)),
        ("max_frames", lambda: make_row("box", [BOX] * 16_385)),
        ("max_targets", lambda: make_row("box", *[[None] * 258] * 255)),
        ("max_mask_pixels", lambda: make_row("pt", [{"size": [2**62, 2**62], "counts": [1]}])),
        ("max_mask_bytes", lambda: make_row("pt", [{"size": [10, 10], "counts": "0" * (50 << 20)}])),
        ("max_message_bytes", lambda: make_row("pt", [{"size": [10, 10], "counts": "0" * (1 << 20)}] * 65)),
    ],
)
def test_a_row_past_a_limit_is_refused_by_name(client, key, make):
    with pytest.raises(LimitExceededError, match=f"limits.{key}"):
        client.score(make(), ["x"])


def test_a_group_past_a_limit_is_refused_in_its_result(capped):
    detailed = raw.group(0, size=1024)
    detailed.details = True
    for frame in range(2, 300):
        detailed.tracks.objects[0].frames.add(frame=frame, hidden=True)
    groups = [raw.group(0, size=1025), detailed, raw.group(0, size=1024)]
    with raw.connect(capped.target) as stub:
        many, much, most = stub.ScoreBatch(pb.ScoreBatchRequest(groups=groups)).results
    assert many.error.code == much.error.code == pb.ERROR_CODE_LIMIT_EXCEEDED
    assert "limits.max_completions" in many.error.message
    assert "limits.max_detail_frames" in much.error.message
    assert len(most.scores) == 1024


def test_a_message_past_the_limit_is_refused_and_not_taken_for_overload(capped):
    request = pb.ScoreBatchRequest(groups=[raw.group(0, size=9, padding=8 << 20)])
    with raw.connect(capped.target) as stub:
        with pytest.raises(grpc.RpcError) as raised:
            stub.ScoreBatch(request)
        stream = raw.OpenStream(stub)
        stream.send(*request.groups)
        assert stream.rest() == ([], grpc.StatusCode.RESOURCE_EXHAUSTED, None)
    assert raised.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
