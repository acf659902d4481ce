"""Pauses between attempts."""

import random

# Not the shared generator: trainers seed that alike on every worker, and expect it left alone.
chance = random.SystemRandom()


def backoff_seconds(failures: int, *, most: float = 2.0) -> float:
    """Doubles from 50 ms, with jitter so that many clients do not come back together."""
    return min(0.05 * 2.0 ** min(failures, 20), most) * chance.uniform(0.5, 1)
