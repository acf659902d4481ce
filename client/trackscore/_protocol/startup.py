"""The first word of the one line that a server writes to the process that started it."""

READY, FAILED = "ready", "failed"
