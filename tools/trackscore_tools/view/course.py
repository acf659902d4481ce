"""One task's figures over the steps: which steps are its latest and its best, and what got worse."""

import math
from collections import defaultdict
from dataclasses import dataclass
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from trackscore_server.arrays import Floats
from trackscore_server.verifiers.rows import Json
from trackscore_tools.view import filters
from trackscore_tools.view.filters import TIED, Query

# The latest steps are the fewest that have so many groups and steps, and at most this share of the run.
_LEAST_GROUPS, _LEAST_STEPS, _MOST_SHARE = 32, 3, 0.2
# The best of many stretches is partly luck, so chance would often reach the usual two standard errors.
_STANDARD_ERRORS = 4
_LEAST_DROP, _LEAST_RISE = 0.05, 0.1
_ALWAYS_TOO_MANY = 0.5
_MOST_GROUPS_A_POINT, _LEAST_POINTS = 16, 20


class Totals(NamedTuple):
    """Sums over groups."""

    groups: float
    scored: float
    total: float
    failures: float
    cut_off: float
    invalid: float
    tied: float
    could_tie: float
    rated: float
    """The groups that have rewards. The last two are the sum of their means, and of those squared."""
    means: float
    squares: float

    @property
    def reward(self) -> float | None:
        return self.total / self.scored if self.scored else None

    def shares(self) -> dict[str, float]:
        """By the page's name for each."""
        pairs = {
            "cutOff": (self.cut_off, self.scored),
            "failures": (self.failures, self.scored),
            "invalid": (self.invalid, self.scored + self.invalid),
            "tied": (self.tied, self.could_tie),
        }
        return {name: part / whole for name, (part, whole) in pairs.items() if whole}

    def to_dict(self) -> Json:
        counts = {
            name: int(getattr(self, name)) for name in ("groups", "scored", "failures", "invalid", "tied")
        }
        return {**counts, "total": self.total, "cutOff": int(self.cut_off), "couldTie": int(self.could_tie)}


SUMS = f"""
    count(*), total(scored), total(total), total(failures), total(cut_off), total(invalid), total({TIED}),
    total(scored > 1), total(scored > 0), total(total / scored), total(total * total / scored / scored)
"""
"""The fields of `Totals`, over the table `groups`."""


class Axis(NamedTuple):
    """What a run's course goes by: its steps, or else the order of its groups, several to a point."""

    name: str
    """Also that of the filter which picks a part of it."""
    column: str
    width: int

    @classmethod
    def of(cls, db: Connection) -> "Axis":
        if db.execute("SELECT 1 FROM groups WHERE step IS NOT NULL LIMIT 1").fetchone():
            return cls("step", "step", 1)
        groups, entries = db.execute("SELECT count(*), max(entry) FROM groups").fetchone()
        groups_a_point = min(max(groups / _LEAST_POINTS, 1), _MOST_GROUPS_A_POINT)
        # A power of two, so that the points seldom move as the run grows.
        return cls(
            "groups", "entry", 2 ** round(math.log2(entries / groups * groups_a_point)) if groups else 1
        )

    def start(self, width: int) -> str:
        """SQL for where a group's point starts. The remainder of a negative step is negative."""
        return f"{self.column} - ({self.column} % {width} + {width}) % {width}"


@dataclass(frozen=True)
class Stretch:
    """Some steps of one task."""

    axis: str
    first: int
    last: int
    totals: Totals

    @property
    def query(self) -> dict[str, str]:
        return {self.axis: f"{self.first}-{self.last}"}

    def to_dict(self) -> Json:
        return {"axis": self.axis, "first": self.first, "last": self.last, **self.totals.to_dict()}


class Course:
    """Of the live history. A *point* is one step, or the axis's width of groups."""

    def __init__(self, axis: Axis, starts: list[int], totals: Floats) -> None:
        self._axis, self._starts = axis, starts
        self._running = np.vstack([np.zeros(len(Totals._fields)), totals.cumsum(axis=0)])
        enough = max(math.ceil(_LEAST_GROUPS / totals[:, 0].mean()), _LEAST_STEPS)
        self._length = max(min(enough, int(len(starts) * _MOST_SHARE)), 1)

    def first(self) -> Stretch:
        return self._stretch(0, self._length)

    def latest(self) -> Stretch:
        return self._stretch(len(self._starts) - self._length, len(self._starts))

    def between(self, first: int, last: int) -> Stretch | None:
        start, end = self._place(first), self._place(last + 1)
        return self._stretch(start, end) if start < end else None

    def best_before(self, stretch: Stretch) -> Stretch | None:
        """As long as the latest steps, and with the highest mean reward. Of equal ones, the last."""
        end = self._place(stretch.first)
        if not (length := min(self._length, end)):
            return None
        sums = Totals(*(self._running[length : end + 1] - self._running[: end + 1 - length]).T)
        # A stretch of mostly invalid rows has too few rewards to be the best.
        means = np.where(sums.scored > sums.invalid, sums.total / np.maximum(sums.scored, 1), -1).round(9)
        start = len(means) - 1 - int(means[::-1].argmax())
        return self._stretch(start, start + length)

    def before(self, stretch: Stretch) -> Stretch | None:
        """The steps just before it or, if it lies in a longer slump, those before that began."""
        end, best = self._place(stretch.first), self.best_before(stretch)
        if not best:
            return None
        if "reward" in what_got_worse(stretch.totals, best.totals):
            middle = ((best.totals.reward or 0) + (stretch.totals.reward or 0)) / 2
            while end > 1 and (self._stretch(end - 1, end).totals.reward or 0) < middle:
                end -= 1
        length = max(self._length, self._place(stretch.last + 1) - self._place(stretch.first))
        return self._stretch(max(end - length, 0), end)

    def _place(self, step: int) -> int:
        return int(np.searchsorted(self._starts, step))

    def _stretch(self, start: int, end: int) -> Stretch:
        totals = Totals(*(self._running[end] - self._running[start]).round(9).tolist())
        return Stretch(
            self._axis.name, self._starts[start], self._starts[end - 1] + self._axis.width - 1, totals
        )


def courses(db: Connection, axis: Axis, query: Query) -> dict[str, Course]:
    """By task."""
    where = filters.of_groups(query).add(f"history = 0 AND {axis.column} IS NOT NULL")
    sql = (
        f"SELECT kind, {axis.start(axis.width)}, {SUMS} FROM groups WHERE {where} GROUP BY 1, 2 ORDER BY 1, 2"
    )
    by_task = defaultdict(list)
    for kind, *point in db.execute(sql, where.parameters):
        by_task[kind].append(point)
    return {
        kind: Course(axis, [point[0] for point in points], np.array([point[1:] for point in points], float))
        for kind, points in by_task.items()
    }


def what_got_worse(now: Totals, then: Totals | None) -> dict[str, float]:
    """The figures that deserve a look, each with how bad it is: 1 if all the reward is lost."""
    worse, earlier = {}, then.shares() if then else {}
    if then and then.reward:
        drop = then.reward - (now.reward or 0)
        if drop >= _LEAST_DROP and drop > _STANDARD_ERRORS * math.sqrt(_variance(now) + _variance(then)):
            worse["reward"] = drop / then.reward
    for name, share in now.shares().items():
        has_risen = bool(then and name in earlier and _has_risen(name, share, earlier[name], now, then))
        # A task that has been learnt has tied groups too.
        is_mastered = name == "tied" and (now.reward or 0) >= ((then and then.reward) or 0)
        if (has_risen and not is_mastered) or (name != "tied" and share >= _ALWAYS_TOO_MANY):
            worse[name] = share / 2 if name == "tied" else share
    return worse


def _has_risen(name: str, share: float, earlier: float, now: Totals, then: Totals) -> bool:
    """A row is invalid, and a group tied, as a whole. The other faults are those of single rollouts."""
    counts = [totals.groups if name in ("invalid", "tied") else totals.scored for totals in (now, then)]
    error = math.sqrt(share * (1 - share) / counts[0] + earlier * (1 - earlier) / counts[1])
    # No row should be invalid, so chance is no excuse there.
    return share - earlier >= max(_LEAST_RISE, 0 if name == "invalid" else _STANDARD_ERRORS * error)


def _variance(totals: Totals) -> float:
    """Of the mean reward. The rollouts of a group share their prompt, and so count as one."""
    if totals.rated < 2:
        return 0
    return max(totals.squares - totals.means**2 / totals.rated, 0) / (totals.rated - 1) / totals.rated
