"""The reply that gives `compare`'s verdict on each further run, against the first."""

import threading
from dataclasses import asdict
from functools import lru_cache

from trackscore._rows import Encoder
from trackscore_server.verifiers.rows import Json
from trackscore_tools.runs.comparison import NotComparable, RowChange, Side, compare, verdict
from trackscore_tools.runs.moments import Moment, start_of_the_end
from trackscore_tools.view.index import Index
from trackscore_tools.view.request import Request, Run
from trackscore_tools.view.sources import RecordingSource

_COMPARING = threading.Lock()


def verdicts(request: Request) -> Json:
    first, *others = request.runs
    with _COMPARING:
        return {"verdicts": [{"run": other.number, **_verdict(first, other)} for other in others]}


def _verdict(a: Run, b: Run) -> Json:
    try:
        sides = [_side(run.follower.name, run.index, run.index.rollouts) for run in (a, b)]
        result = compare(a=sides[0], b=sides[1])
    except NotComparable as error:
        return {"error": str(error)}

    def with_links(change: RowChange) -> Json:
        return {**asdict(change), "prompt": _prompt(a, change.line_a), "also": _prompt(b, change.line_b)}

    return {
        "words": verdict(result.overall),
        "overall": asdict(result.overall),
        "tasks": {task: asdict(difference) for task, difference in result.tasks.items()},
        "steps": result.steps,
        "gained": [*map(with_links, result.gained)],
        "lost": [*map(with_links, result.lost)],
    }


@lru_cache(8)
def _side(name: str, index: Index, _rollouts: int) -> Side:
    """Only the end of a run counts, so no more of a recording is read. Raises `NotComparable`."""
    sql = "SELECT id, g.step, g.time FROM entries e JOIN groups g USING (grp, history)"
    sql += " WHERE e.scored AND history = 0"
    with index.reading() as db:
        moments = {id_: Moment(step, time if step is None else None) for id_, step, time in db.execute(sql)}
    end = start_of_the_end(set(moments.values())) if isinstance(index.source, RecordingSource) else None
    side = Side(name, Encoder(), end_from=end)
    for entry in sorted(moments):
        if end is None or moments[entry].order >= end.order:
            side.add(index.load(entry))
    return side


def _prompt(run: Run, line: int) -> str:
    return str(run.db.execute("SELECT prompt FROM entries WHERE line = ?", (line,)).fetchone()[0])
