"""Finds the readings that raise the reward by more than chance would."""

import math
from functools import cache

from trackscore_server.metrics.arrays import Floats
from trackscore_tools.diagnose.readings import Reading, Rollouts, simpler

# Every reading is tried on a few rollouts, and only the best of them on all.
_SCREENED_ROWS, _SCREENED_COMPLETIONS, _SHORTLIST = 24, 2, 6
# A gain must be worth changing a setting for, both as a reward and as a share of the present one.
_LEAST_GAIN, _LEAST_SHARE = 0.02, 0.1
# Hundreds of readings are tried, so the usual two standard errors would often be reached by luck.
_STANDARD_ERRORS = 3.0
# Added to the squared deviations, so that a handful of rows that happen to agree do not seem certain.
_DOUBT = 0.05


class Search:
    def __init__(self, rollouts: Rollouts) -> None:
        self.rollouts = rollouts
        self.rewards = cache(rollouts.rewards)

    def helpful_readings(self) -> list[Reading]:
        """In each, every change is needed."""
        few = self.rollouts.few(_SCREENED_ROWS, _SCREENED_COMPLETIONS)
        means = {reading: few.rewards(reading).mean() for reading in few.readings()}
        promising = [reading for reading in means if means[reading] > means[()] + _LEAST_GAIN / 2]
        promising.sort(key=lambda reading: (-round(means[reading], 2), len(reading)))
        shortlist = [*promising[:_SHORTLIST], *(reading for reading in promising if len(reading) == 1)]
        plainest = dict.fromkeys(map(self._simplified, shortlist))
        helpful = [reading for reading in plainest if self._helps(reading)]
        # Two changes may undo each other, as a format with y first and swapped axes do.
        return [
            reading
            for reading in helpful
            if all(
                _is_better(self.rewards(reading), self.rewards(part), least=_LEAST_GAIN)
                for part in helpful
                if set(part) < set(reading)
            )
        ]

    def _simplified(self, reading: Reading) -> Reading:
        for other in simpler(reading):
            # A change that adds little can still be the right one, once its reading is known to help.
            if not _is_better(self.rewards(reading), self.rewards(other), least=_LEAST_GAIN):
                return self._simplified(other)
        return reading

    def _helps(self, reading: Reading) -> bool:
        now, rewards = self.rewards(()), self.rewards(reading)
        least = max(_LEAST_GAIN, _LEAST_SHARE * now.mean())
        # Larger boxes and longer spans overlap the truth more wherever they lie. That is chance, too.
        return _is_better(rewards, now, least=least) and _is_better(
            rewards, self.rewards(reading, by_chance=True), least=_LEAST_GAIN
        )


def _is_better(one: Floats, other: Floats, *, least: float) -> bool:
    """A paired test, with one pair of rewards for each row."""
    gains = one - other
    gain = gains.mean()
    error = math.sqrt(((gains - gain) ** 2).sum() + _DOUBT) / len(gains)
    return bool(gain >= least and gain > _STANDARD_ERRORS * error)
