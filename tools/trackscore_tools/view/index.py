"""The viewer's SQLite database, and how entries get into it. queries.py reads it."""

import hashlib
import json
import pickle
import sqlite3
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from trackscore import __version__
from trackscore._rows import Encoder
from trackscore_tools.report.cards import rewards_of
from trackscore_tools.runs.history import Resume, abandoning
from trackscore_tools.runs.identity import Grouper
from trackscore_tools.runs.rollouts import ScoredRecord
from trackscore_tools.view.batch import Batch
from trackscore_tools.view.schema import ADD_TO_GROUPS, OF_ENTRY, SCHEMA
from trackscore_tools.view.sources import Arrival, RolloutSource

_FILE = "index.sqlite"
_VERSION = f"{__version__} {hashlib.sha256(SCHEMA.encode()).hexdigest()}"


@dataclass
class _Memory:
    """All that is needed to go on, besides the tables."""

    source: RolloutSource | None
    grouper: Grouper = field(default_factory=lambda: Grouper(Encoder()))
    rollouts: int = 0
    rewards: frozenset[str] = frozenset()
    resumes: list[Resume] = field(default_factory=list)


def is_damage(error: sqlite3.DatabaseError) -> bool:
    """And not a full disk, or the like."""
    return not isinstance(error, sqlite3.OperationalError)


class Index:
    """One thread adds, and any may read."""

    def __init__(self, folder: Path, memory: _Memory, *, keep: bool) -> None:
        self._path, self._memory, self._keep = folder / _FILE, memory, keep
        self._db = sqlite3.connect(self._path, check_same_thread=False, cached_statements=16)
        # A kill loses only what was not committed. A power cut may damage the index, which `verify` finds.
        for pragma in ("page_size = 16384", "journal_mode = WAL", "synchronous = OFF", "cache_size = -32000"):
            self._db.execute(f"PRAGMA {pragma}")
        self._db.create_function("history_of", 2, self._history_of)
        # SQLite takes as long over the words as Python takes over all the rest, so they work side by side.
        self._helper = ThreadPoolExecutor(1, "index-words")
        self._helping: Future[None] | None = None
        self._batch, self._last_folder = Batch(), 0
        self.source = memory.source
        self.rollouts, self.rewards, self.resumes = memory.rollouts, memory.rewards, memory.resumes
        """As far as readers can see: how many there are, which rewards they got, and the run's resumes."""
        self.is_stale = False
        """Any thread may set this, to have the index made anew."""

    @classmethod
    def new(cls, folder: Path, source: RolloutSource | None, *, keep: bool = False) -> "Index":
        _remove(folder)
        index = cls(folder, _Memory(source), keep=keep)
        index._db.executescript(SCHEMA)
        return index

    @classmethod
    def kept(cls, folder: Path) -> "Index | None":
        """None if there is none, or it is damaged or of another release."""
        try:
            with closing(sqlite3.connect(folder / _FILE)) as db:
                (memory,) = db.execute("SELECT memory FROM kept WHERE version = ?", (_VERSION,)).fetchone()
            # The folder is one that only this user can open.
            return cls(folder, pickle.loads(memory), keep=True)
        except Exception:
            return None

    def add(self, entry: Arrival) -> None:
        memory, item = self._memory, entry.item
        self._batch.add(entry, memory.grouper.key(item) or entry.address)
        memory.rollouts += len(item.scores)
        if words := rewards_of(item):
            memory.rewards |= {words}
        if self._batch.is_full:
            self._write()

    def commit(self) -> None:
        if self._memory.rollouts == self.rollouts:
            return
        memory = self._memory
        self._write()
        self._wait()
        if self.source and (resumes := self.source.resumes()) != memory.resumes:
            self._change_history(resumes)
        if self._keep:
            self._db.execute("REPLACE INTO kept VALUES (1, ?, ?)", (_VERSION, pickle.dumps(memory)))
        self._db.commit()
        self.rollouts, self.rewards, self.resumes = memory.rollouts, memory.rewards, memory.resumes

    def new_folders(self) -> list[str]:
        """The folders of the rows' pictures, each only once."""
        found = self._db.execute(
            "SELECT id, folder FROM folders WHERE id > ?", (self._last_folder,)
        ).fetchall()
        self._last_folder = max((id_ for id_, _ in found), default=self._last_folder)
        return [folder.decode(errors="surrogatepass") for _, folder in found]

    def verify(self) -> None:
        with suppress(sqlite3.DatabaseError), self.reading() as db:
            if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                self.is_stale = True

    def close(self) -> None:
        """What was not committed is dropped, and so is all of a stale index."""
        self._helper.shutdown()
        self._db.close()
        if self.is_stale:
            _remove(self._path.parent)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """All that is read through it is of one moment."""
        try:
            with closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)) as db:
                db.row_factory = sqlite3.Row
                db.execute("BEGIN")
                yield db
        except sqlite3.DatabaseError as error:
            if is_damage(error) or not self._path.exists():
                self.is_stale = True
            raise

    def load(self, entry: int) -> ScoredRecord:
        with self.reading() as db:
            (token,) = db.execute("SELECT token FROM tokens WHERE entry = ?", (entry,)).fetchone()
        assert self.source
        return self.source.load(token)

    def _write(self) -> None:
        batch, self._batch = self._batch, Batch()
        self._wait()
        batch.write(self._db)
        self._group("id IN (SELECT value FROM json_each(?))", json.dumps(batch.numbers))
        self._helping = self._helper.submit(batch.write_words, self._db)

    def _wait(self) -> None:
        if self._helping:
            self._helping.result()

    def _change_history(self, resumes: list[Resume]) -> None:
        first = min(resume.step for resume in (*self._memory.resumes, *resumes))
        self._memory.resumes = resumes
        self._db.execute("DELETE FROM groups WHERE step >= ?", (first,))
        self._group("step >= ?", first)

    def _group(self, condition: str, parameter: object) -> None:
        """Gives these entries their history, and adds them to their groups."""
        moved = f"{condition} AND history != history_of(time, step)"
        theirs = (
            f"SELECT r.id FROM (SELECT id FROM entries WHERE {moved}) e CROSS JOIN rollouts r ON {OF_ENTRY}"
        )
        self._db.execute(
            "UPDATE rollouts SET history = (SELECT history_of(time, step) FROM entries WHERE id = entry) "
            f"WHERE id IN ({theirs})",
            (parameter,),
        )
        self._db.execute(f"UPDATE entries SET history = history_of(time, step) WHERE {moved}", (parameter,))
        self._db.execute(ADD_TO_GROUPS.format(condition), (parameter,))

    def _history_of(self, time: float, step: int | None) -> int:
        resume = abandoning(self._memory.resumes, time, step)
        return self._memory.resumes.index(resume) + 1 if resume else 0


def _remove(folder: Path) -> None:
    for file in folder.glob(f"{_FILE}*"):
        file.unlink()
