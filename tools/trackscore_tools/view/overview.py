"""The replies for the top of every page, and for the overview's table and charts."""

import math

from trackscore_server.verifiers.rows import Json
from trackscore_tools.view import filters, queries
from trackscore_tools.view.course import SUMS, Axis, Totals, courses, what_got_worse
from trackscore_tools.view.filters import BadQuery, Query
from trackscore_tools.view.request import Request, Run

_MOST_POINTS = 300


def state(request: Request) -> Json:
    followers = [run.follower for run in request.runs]
    return {
        "runs": [follower.name for follower in followers],
        "rollouts": sum(run.index.rollouts for run in request.runs),
        "rewards": sorted({words for run in request.runs for words in run.index.rewards}),
        "restarts": sum(follower.restarts for follower in followers),
        "isBehind": any(follower.is_behind for follower in followers),
        "waitingFor": [follower.path for follower in followers if follower.is_waiting],
        "error": "; ".join(follower.error for follower in followers if follower.error) or None,
    }


def series(request: Request) -> Json:
    """Each task's figures: now, in all, and over the steps. Each line says which run it is of."""
    query, axes = request.query, {run: Axis.of(run.db) for run in request.runs if run.index.rollouts}
    # One chart cannot have two axes, so a run without steps is not drawn beside one that has them.
    axis = max(
        axes.values(), key=lambda axis: (axis.name == "step", axis.width), default=Axis("step", "step", 1)
    )
    if axis.name != "step" and filters.range_in(query, "step"):
        raise BadQuery("these rollouts have no steps to choose from")
    width = _width(list(axes), axis, query)
    points = [point for run in axes for point in _points(run, axis, width, query)]
    now = [line for run in axes for line in _now(run, axes[run], query)]
    return {
        "axis": axis.name,
        "width": width,
        "now": sorted(now, key=lambda line: (-max(line["worse"].values(), default=0), line["kind"])),
        "points": [point for point in points if not point["history"]],
        "abandoned": [point for point in points if point["history"]],
        "withoutRewards": [point for run in axes for point in _without_rewards(run, axis, query)],
        "tasks": [line for run in axes for line in _tasks(run, axis, query)],
        "resumes": [{"run": run.number, **resume._asdict()} for run in axes for resume in run.index.resumes],
        "choices": {"tasks": sorted({task for run in axes for task in queries.choices(run.db)["tasks"]})},
    }


def _now(run: Run, axis: Axis, query: Query) -> list[Json]:
    lines = []
    for kind, course in courses(run.db, axis, query).items():
        best = course.best_before(latest := course.latest())
        stretches = {"latest": latest.to_dict(), "best": best and best.to_dict()}
        worse = what_got_worse(latest.totals, best.totals if best else None)
        lines.append({"run": run.number, "kind": kind, **stretches, "worse": worse})
    return lines


def _width(runs: list[Run], axis: Axis, query: Query) -> int:
    """How much of the axis one point of the charts stands for."""
    where = filters.of_groups(query)
    sql = f"SELECT min({axis.column}), max({axis.column}) FROM groups WHERE {where}"
    ends = [
        end for run in runs for end in run.db.execute(sql, where.parameters).fetchone() if end is not None
    ]
    return axis.width * math.ceil((max(ends) - min(ends) + 1) / axis.width / _MOST_POINTS) if ends else 1


def _points(run: Run, axis: Axis, width: int, query: Query) -> list[Json]:
    where = filters.of_groups(query).add(f"{axis.column} IS NOT NULL")
    names = "kind", "history", "start", "time", "line"
    sql = f"SELECT kind, history, {axis.start(width)}, min(time), min(line), {SUMS} FROM groups WHERE {where}"
    return [
        {"run": run.number, **dict(zip(names, line, strict=False)), **Totals(*line[len(names) :]).to_dict()}
        for line in run.db.execute(f"{sql} GROUP BY 3, 1, 2 ORDER BY 3, 1, 2", where.parameters)
    ]


def _without_rewards(run: Run, axis: Axis, query: Query) -> list[Json]:
    """The steps at which most of a task's rows were invalid. Each stands out, however wide a point is."""
    where = filters.of_groups(query).add(f"history = 0 AND {axis.column} IS NOT NULL")
    sql = f"SELECT kind, {axis.start(axis.width)} AS start, sum(invalid) AS invalid, sum(scored) AS scored"
    sql += f" FROM groups WHERE {where} GROUP BY 2, 1 HAVING sum(invalid) >= sum(scored)"
    return [
        {"run": run.number, "width": axis.width, **line} for line in run.db.execute(sql, where.parameters)
    ]


def _tasks(run: Run, axis: Axis, query: Query) -> list[Json]:
    where = filters.of_groups(query).add("history = 0")
    sql = f"SELECT kind, sum({axis.column} IS NULL), {SUMS} FROM groups WHERE {where} GROUP BY 1 ORDER BY 1"
    return [
        {"run": run.number, "kind": kind, "stepless": stepless, **Totals(*sums).to_dict()}
        for kind, stepless, *sums in run.db.execute(sql, where.parameters)
    ]
