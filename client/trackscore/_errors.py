"""Every way in which scoring can fail. None of them ever becomes a reward."""


class TrackscoreError(Exception):
    """The base of this library's errors."""


class InvalidRowError(TrackscoreError, ValueError):
    """The ground truth is broken. The message names the object, frame and field."""


class LimitExceededError(InvalidRowError):
    """The row is larger than the server accepts. The message names the limit."""


class ServerUnavailableError(TrackscoreError, ConnectionError):
    """No server made progress within `timeout_seconds`, or a private one did not start."""


class AuthenticationError(TrackscoreError):
    """The server refused the token."""


class ServerFaultError(TrackscoreError):
    """The server failed in a way that resending will not mend."""


class WorkerCrashError(ServerFaultError):
    """One group took down every worker that it was sent to."""


class JudgeFailedError(TrackscoreError):
    """The judge gave no verdict for one group. Other groups may fare better."""


class JudgeUnavailableError(TrackscoreError, ConnectionError):
    """The judge refuses the server, or has stopped answering altogether. This is never masked."""


class ServerTooOldError(TrackscoreError):
    """The server is of an earlier release, and would score by other rules. Upgrade the server."""


def check_on_error(on_error: str) -> None:
    if on_error not in ("raise", "mask"):
        raise ValueError(f"on_error must be 'raise' or 'mask', not {on_error!r}")
