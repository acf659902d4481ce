"""Turns entries into the lines of the index's tables, and writes many of them at once."""

import hashlib
from itertools import chain
from sqlite3 import Connection
from typing import Any

from trackscore._rows import Encoder
from trackscore._rows.values import sendable
from trackscore_tools.diagnose import is_cut_off
from trackscore_tools.pictures import folders_of
from trackscore_tools.report.cards import INVALID, label_of, prompt_of, query_of
from trackscore_tools.rows import ids_of
from trackscore_tools.runs.identity import prompt_key, step_of
from trackscore_tools.runs.rollouts import ScoredRecord
from trackscore_tools.view.schema import PLACE_BITS, as_words
from trackscore_tools.view.sources import Arrival

_FULL_ROLLOUTS, _FULL_BYTES = 4096, 16 << 20
_LINES_A_STATEMENT = 2 * _FULL_ROLLOUTS
_ENCODER = Encoder()

_Line = tuple[Any, ...]


def wording_of(item: ScoredRecord) -> str:
    """What a search of the prompts reads."""
    return f"{query_of(item) or ''}\n{prompt_of(item)}"


class Batch:
    def __init__(self) -> None:
        self.numbers: list[int] = []
        self._entries: list[_Line] = []
        self._wordings: list[str] = []
        self._tokens: list[bytes] = []
        self._rollouts: list[_Line] = []
        self._words: list[tuple[int, str]] = []
        self._reasons: set[str] = set()
        self._folders: set[str] = set()
        self._size_bytes = 0

    @property
    def is_full(self) -> bool:
        return len(self._rollouts) >= _FULL_ROLLOUTS or self._size_bytes >= _FULL_BYTES

    def add(self, entry: Arrival, group_key: str) -> None:
        item, record = entry.item, entry.item.record
        kind, step, label = sendable(item.kind), step_of(record), sendable(label_of(item))
        group = int.from_bytes(hashlib.sha256(group_key.encode()).digest()[:8], "big", signed=True)
        texts, rewards, failures, cut_offs = item.completions or [""] * len(item.scores), [], 0, 0
        for id_, (text, score) in enumerate(
            zip(texts, item.scores, strict=False), entry.number << PLACE_BITS
        ):
            reason, cut_off = INVALID if score.error else score.reason or "", is_cut_off(text, score)
            self._rollouts.append(
                (id_, entry.number, group, kind, step, score.reward, reason, cut_off, label)
            )
            self._words.append((id_, as_words(text)))
            self._reasons.add(reason)
            if score.reward is not None:
                rewards.append(score.reward)
                failures += not score.format_ok
                cut_offs += cut_off
        # With a line feed on either side of each, so that a whole id can be told from a part of one.
        ids = sendable("\n".join(["", *ids_of(record.fields).values(), ""])).lower()
        prompt = key.hex()[:20] if (key := prompt_key(item, _ENCODER)) else entry.address
        place = kind, step, record.origin and record.origin.time, record.line
        figures = (
            len(rewards),
            sum(rewards),
            min(rewards, default=1),
            max(rewards, default=0),
            failures,
            cut_offs,
        )
        invalid = len(item.scores) - len(rewards)
        self._entries.append((entry.number, entry.address, ids, group, prompt, *place, *figures, invalid))
        self.numbers.append(entry.number)
        self._wordings.append(as_words(wording_of(item)))
        self._tokens.append(entry.token)
        self._folders |= folders_of(record.fields)
        self._size_bytes += len(entry.token) + len(self._wordings[-1]) + sum(map(len, texts))

    def write(self, db: Connection) -> None:
        """All but the completions' words, and the groups. The history is left at 0."""
        wordings = {text: _wording(db, text) for text in set(self._wordings)}
        db.executemany(
            f"INSERT INTO entries VALUES ({'?, ' * 17}0)",
            [(*line, wordings[text]) for line, text in zip(self._entries, self._wordings, strict=True)],
        )
        db.executemany("INSERT INTO tokens VALUES (?, ?)", zip(self.numbers, self._tokens, strict=True))
        db.executemany(f"INSERT INTO rollouts VALUES ({'?, ' * 9}0)", self._rollouts)
        db.executemany("INSERT OR IGNORE INTO reasons VALUES (?)", zip(self._reasons))
        folders = (folder.encode(errors="surrogatepass") for folder in self._folders)
        db.executemany("INSERT OR IGNORE INTO folders VALUES (NULL, ?)", zip(folders))

    def write_words(self, db: Connection) -> None:
        """In few statements, since a thread has to wait for Python's lock after each."""
        words = sorted(self._words)
        for start in range(0, len(words), _LINES_A_STATEMENT):
            some = words[start : start + _LINES_A_STATEMENT]
            sql = f"INSERT INTO completion_words (rowid, text) VALUES {', '.join(['(?, ?)'] * len(some))}"
            db.execute(sql, [*chain.from_iterable(some)])


def _wording(db: Connection, text: str) -> int:
    """Many prompts share their words, and a named one may change them."""
    digest = hashlib.sha256(text.encode()).digest()[:16]
    if known := db.execute("SELECT id FROM wordings WHERE digest = ?", (digest,)).fetchone():
        return int(known[0])
    number = db.execute("INSERT INTO wordings VALUES (NULL, ?)", (digest,)).lastrowid or 0
    db.execute("INSERT INTO prompt_words (rowid, text) VALUES (?, ?)", (number, text))
    return number
