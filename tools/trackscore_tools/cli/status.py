"""Exit statuses."""

OK = 0
PROBLEM_FOUND = 1
"""Some input was invalid, or the server is not healthy or cannot listen."""
WRONG_CALL = 2
SERVER_FAILED = 3
INTERRUPTED = 130
BROKEN_PIPE = 141


class CommandError(Exception):
    """Ends the command with a one-line message."""

    def __init__(self, message: object, status: int = WRONG_CALL) -> None:
        super().__init__(message)
        self.status = status
