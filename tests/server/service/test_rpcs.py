import grpc
import pytest
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

import trackscore
from tests.support import raw
from tests.support.rows import numbered_group
from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1 import tracks_pb2


@pytest.fixture
def stub(server):
    with raw.connect(server.target) as stub:
        yield stub


def mixed_groups():
    broken = raw.group(1)
    broken.tracks.objects[0].frames[0].ClearField("box")
    groups = [raw.group(0), broken, pb.Group(), raw.group(3)]
    for index, group in enumerate(groups):
        group.id = f"g{index}"
    return groups


def check_mixed(results):
    assert [result.id for result in results] == ["g0", "g1", "g2", "g3"]
    assert [result.error.code for result in results] == [
        0,
        pb.ERROR_CODE_INVALID_ROW,
        pb.ERROR_CODE_INVALID_ROW,
        0,
    ]
    assert [score.HasField("reward") for score in results[1].scores] == [False] * 3
    assert raw.result_rewards(results[::3]) == [numbered_group(0)[1], numbered_group(3)[1]]


def test_a_batch_reports_an_invalid_row_in_its_own_result(stub):
    check_mixed(stub.ScoreBatch(pb.ScoreBatchRequest(groups=mixed_groups())).results)


def test_an_invalid_row_does_not_end_a_stream(stub):
    stream = raw.OpenStream(stub)
    stream.send()
    for group in mixed_groups():
        stream.send(group)
    stream.close()
    results, code, _ = stream.rest()
    check_mixed(results)
    assert code == grpc.StatusCode.OK


def test_an_option_from_a_newer_schema_is_an_error_and_not_the_default(stub):
    group = pb.Group(tracks=tracks_pb2.TracksRow(reward_rule=9))
    (result,) = stub.ScoreBatch(pb.ScoreBatchRequest(groups=[group])).results
    assert result.error.message.startswith("reward_rule 9 is unknown to this server")


def test_bytes_that_are_no_request_are_an_invalid_argument(stub):
    with pytest.raises(grpc.RpcError) as raised:
        stub.channel.unary_unary("/trackscore.v1.ScoringService/ScoreBatch")(b"\xff\xff\xff")
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_server_info_names_the_worker_and_its_limits(stub):
    info = stub.GetServerInfo(pb.GetServerInfoRequest())
    assert (info.version, info.worker_count, info.limits.max_message_bytes) == (
        trackscore.__version__,
        2,
        64 << 20,
    )


@pytest.mark.parametrize("service", ["", "trackscore.v1.ScoringService"])
def test_the_standard_health_service_answers(server, service):
    assert raw.health(server.target, service) == raw.SERVING


def test_reflection_describes_the_service(stub):
    request = reflection_pb2.ServerReflectionRequest(file_containing_symbol="trackscore.v1.ScoringService")
    (response,) = reflection_pb2_grpc.ServerReflectionStub(stub.channel).ServerReflectionInfo(iter([request]))
    assert b"ScoreStream" in response.file_descriptor_response.file_descriptor_proto[0]
