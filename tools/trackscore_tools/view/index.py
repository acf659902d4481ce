"""The viewer's SQLite database, and how entries get into it. queries.py reads it."""

import hashlib
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from trackscore._rows import Encoder
from trackscore._rows.values import sendable
from trackscore_tools.report.cards import INVALID, label_of, prompt_of, query_of, rewards_of
from trackscore_tools.rows import ids_of
from trackscore_tools.runs.identity import Grouper, prompt_key, step_of
from trackscore_tools.runs.rollouts import ScoredRecord

# Filters scan `rollouts`, so its lines are short, and repeat what would take a join to find.
# The two tables of words are contentless: they only say which line has a phrase.
_SCHEMA = """
CREATE TABLE prompts (id INTEGER PRIMARY KEY, address TEXT UNIQUE);
CREATE TABLE wordings (id INTEGER PRIMARY KEY, digest BLOB UNIQUE);
CREATE TABLE groups (
    id INTEGER PRIMARY KEY, key TEXT UNIQUE, prompt INT, kind TEXT, step INT, time REAL, line INT,
    scored INT, total REAL, lowest REAL, highest REAL, failures INT, invalid INT
);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, address TEXT UNIQUE, grp INT, prompt INT, wording INT, ids TEXT
);
CREATE TABLE tokens (entry INTEGER PRIMARY KEY, token BLOB);
CREATE TABLE rollouts (
    id INTEGER PRIMARY KEY, entry INT, place INT, grp INT,
    kind TEXT, step INT, reward REAL, reason TEXT, label TEXT
);
CREATE TABLE reasons (reason TEXT PRIMARY KEY);
CREATE INDEX groups_by_prompt ON groups (prompt);
CREATE INDEX rollouts_by_step ON rollouts (ifnull(step, -1));
CREATE INDEX rollouts_by_label ON rollouts (label);
CREATE INDEX rollouts_by_group ON rollouts (grp);
CREATE VIRTUAL TABLE completion_words USING fts5(text, content='', columnsize=0);
CREATE VIRTUAL TABLE prompt_words USING fts5(text, content='', columnsize=0);
INSERT INTO completion_words (completion_words, rank) VALUES ('hashsize', 16000000);
"""
_ADD_TO_GROUP = """
INSERT INTO groups VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET
    scored = scored + excluded.scored, total = total + excluded.total,
    lowest = min(lowest, excluded.lowest), highest = max(highest, excluded.highest),
    failures = failures + excluded.failures, invalid = invalid + excluded.invalid
"""
# Thai, Japanese and Chinese have no spaces, so each of their characters counts as a word.
_UNSPACED = re.compile("([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff])")
_ENCODER = Encoder()


class Arrival(NamedTuple):
    """A line of a file, or a message of a recording."""

    address: str
    """Its name in the viewer's addresses, which is the same whenever the viewer is started."""
    item: ScoredRecord
    """It has been through `settled`."""
    token: bytes
    """What its source's `load` needs to give `item` again."""


def as_words(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \1 ", sendable(text))


class Index:
    """One thread adds, and any may read."""

    def __init__(self, path: Path) -> None:
        self._path, self._grouper = path, Grouper(_ENCODER)
        self._db = sqlite3.connect(path)
        # It is thrown away when the viewer stops, so it need not survive a crash.
        self._db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {_SCHEMA}")
        self._rollouts = 0
        self.rollouts = 0
        """As many as readers can see."""
        self.rewards: frozenset[str] = frozenset()
        """Which rewards they got, in words."""

    def add(self, entry: Arrival) -> None:
        item, record, db = entry.item, entry.item.record, self._db
        kind, step, prompt = sendable(item.kind), step_of(record), self._prompt(entry)
        rewards = [score.reward for score in item.scores if score.reward is not None]
        key = self._grouper.key(item) or entry.address
        figures = (
            *(len(rewards), sum(rewards), min(rewards, default=1), max(rewards, default=0)),
            sum(score.reward is not None and not score.format_ok for score in item.scores),
            len(item.scores) - len(rewards),
        )
        time = record.origin and record.origin.time
        db.execute(_ADD_TO_GROUP, (key, prompt, kind, step, time, record.line, *figures))
        (group,) = db.execute("SELECT id FROM groups WHERE key = ?", (key,)).fetchone()
        ids = "\n".join(ids_of(record.fields).values())
        number = db.execute(
            "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)",
            (entry.address, group, prompt, self._wording(entry), sendable(ids).lower()),
        ).lastrowid
        db.execute("INSERT INTO tokens VALUES (?, ?)", (number, entry.token))

        if (words := rewards_of(item)) and words not in self.rewards:
            self.rewards |= {words}
        label = sendable(label_of(item))
        first, reasons = self._rollouts + 1, [INVALID if s.error else s.reason or "" for s in item.scores]
        db.executemany(
            "INSERT INTO rollouts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (first + place, number, place, group, kind, step, score.reward, reasons[place], label)
                for place, score in enumerate(item.scores)
            ],
        )
        db.executemany("INSERT OR IGNORE INTO reasons VALUES (?)", [(reason,) for reason in set(reasons)])
        db.executemany(
            "INSERT INTO completion_words (rowid, text) VALUES (?, ?)",
            enumerate(map(as_words, item.completions[: len(item.scores)]), first),
        )
        self._rollouts += len(item.scores)

    def commit(self) -> None:
        self._db.commit()
        self.rollouts = self._rollouts

    def remove(self) -> None:
        self._db.close()
        for file in self._path.parent.glob(f"{self._path.name}*"):
            file.unlink()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """All that is read through it is of one moment."""
        with closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)) as db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN")
            yield db

    def _prompt(self, entry: Arrival) -> int:
        key = prompt_key(entry.item, _ENCODER)
        address = key.hex()[:20] if key else entry.address
        if known := self._db.execute("SELECT id FROM prompts WHERE address = ?", (address,)).fetchone():
            return int(known[0])
        return self._db.execute("INSERT INTO prompts VALUES (NULL, ?)", (address,)).lastrowid or 0

    def _wording(self, entry: Arrival) -> int:
        """Many prompts share their words, and a named one may change them."""
        text = as_words(f"{query_of(entry.item) or ''}\n{prompt_of(entry.item)}")
        digest = hashlib.sha256(text.encode()).digest()[:16]
        if known := self._db.execute("SELECT id FROM wordings WHERE digest = ?", (digest,)).fetchone():
            return int(known[0])
        number = self._db.execute("INSERT INTO wordings VALUES (NULL, ?)", (digest,)).lastrowid or 0
        self._db.execute("INSERT INTO prompt_words (rowid, text) VALUES (?, ?)", (number, text))
        return number
