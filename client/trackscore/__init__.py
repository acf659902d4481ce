"""Rewards for RL training of video-language models. docs/reference/clients.md is the reference."""

from trackscore._client import AsyncClient, Client
from trackscore._errors import (
    AuthenticationError,
    InvalidRowError,
    JudgeFailedError,
    JudgeUnavailableError,
    LimitExceededError,
    ServerFaultError,
    ServerTooOldError,
    ServerUnavailableError,
    TrackscoreError,
    WorkerCrashError,
)
from trackscore._in_process import make_row, score, write_rows
from trackscore._protocol import VERSION
from trackscore._protocol.security import Tls
from trackscore._rows import Completion, Row
from trackscore._score import FrameScore, ObjectScore, Score
from trackscore.v1.tracks_pb2 import Box, Point, Track, TrackFrame

__version__ = VERSION

__all__ = [
    "AsyncClient",
    "AuthenticationError",
    "Box",
    "Client",
    "Completion",
    "FrameScore",
    "InvalidRowError",
    "JudgeFailedError",
    "JudgeUnavailableError",
    "LimitExceededError",
    "ObjectScore",
    "Point",
    "Row",
    "Score",
    "ServerFaultError",
    "ServerTooOldError",
    "ServerUnavailableError",
    "Tls",
    "Track",
    "TrackFrame",
    "TrackscoreError",
    "WorkerCrashError",
    "make_row",
    "score",
    "write_rows",
]
