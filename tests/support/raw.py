"""The service as a client in another language sees it: plain stubs, with no resending."""

import queue
from contextlib import contextmanager

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support.rows import numbered_group
from trackscore._rows import Encoder
from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1.scoring_pb2_grpc import ScoringServiceStub

SERVING, NOT_SERVING = health_pb2.HealthCheckResponse.SERVING, health_pb2.HealthCheckResponse.NOT_SERVING


@contextmanager
def connect(target, *options):
    with grpc.insecure_channel(target, [("grpc.use_local_subchannel_pool", 1), *options]) as channel:
        stub = ScoringServiceStub(channel)
        stub.channel = channel
        yield stub


def health(target, service=""):
    with connect(target) as stub:
        request = health_pb2.HealthCheckRequest(service=service)
        return health_pb2_grpc.HealthStub(stub.channel).Check(request, timeout=10).status


def group(index, **options):
    return Encoder().group(*numbered_group(index, **options)[0])


def result_rewards(results):
    return [[score.reward for score in result.scores] for result in results]


class OpenStream:
    """A stream that stays open until the test ends it."""

    def __init__(self, stub):
        self._requests = queue.SimpleQueue()
        self.call = stub.ScoreStream(iter(self._requests.get, None))
        self.call.add_callback(self.close)

    def send(self, *groups):
        self._requests.put(pb.ScoreStreamRequest(groups=groups))

    def close(self):
        self._requests.put(None)

    def rest(self):
        """The results still to come, the final status, and why the server handed the call back."""
        results = []
        try:
            for response in self.call:
                results += response.results
        except grpc.RpcError:
            pass
        return results, self.call.code(), dict(self.call.trailing_metadata()).get("trackscore-handback")
