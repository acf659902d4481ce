"""The tables of the viewer's index, and how a rollout's text becomes the words that are searched."""

import re

from trackscore._rows.values import sendable

PLACE_BITS = 20
"""A rollout's id is its entry's number, followed by so many bits for its place in the entry."""

# `grp` is a hash that the entries of one group share. `history` is 0, or the number of the resume that
# abandoned them, so it takes both to name a group. `groups` only adds up `entries`.
# Filters scan `rollouts`, so its lines are short, and repeat what would take a join to find.
# The two tables of words are contentless: they only say which line has a phrase. The larger one
# merges its pieces less often than SQLite would, which saves a quarter of the time that filling it takes.
_FIGURES = "scored INT, total REAL, lowest REAL, highest REAL, failures INT, cut_off INT, invalid INT"
SCHEMA = f"""
CREATE TABLE kept (id INTEGER PRIMARY KEY, version TEXT, memory BLOB);
CREATE TABLE wordings (id INTEGER PRIMARY KEY, digest BLOB UNIQUE);
CREATE TABLE folders (id INTEGER PRIMARY KEY, folder BLOB UNIQUE);
CREATE TABLE reasons (reason TEXT PRIMARY KEY);
CREATE TABLE tokens (entry INTEGER PRIMARY KEY, token BLOB);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, address TEXT UNIQUE, ids TEXT,
    grp INT, prompt TEXT, kind TEXT, step INT, time REAL, line INT, {_FIGURES}, wording INT, history INT
);
CREATE TABLE groups (
    entry INT, history INT,
    grp INT, prompt TEXT, kind TEXT, step INT, time REAL, line INT, {_FIGURES}, UNIQUE (grp, history)
);
CREATE TABLE rollouts (
    id INTEGER PRIMARY KEY, entry INT, grp INT, kind TEXT, step INT, reward REAL, reason TEXT, cut_off INT,
    label TEXT, history INT
);
CREATE INDEX entries_by_group ON entries (grp);
CREATE INDEX groups_by_prompt ON groups (prompt);
CREATE INDEX rollouts_by_step ON rollouts (ifnull(step, -1));
CREATE INDEX rollouts_by_label ON rollouts (label);
CREATE VIRTUAL TABLE completion_words USING fts5(text, content='', columnsize=0);
CREATE VIRTUAL TABLE prompt_words USING fts5(text, content='', columnsize=0);
INSERT INTO completion_words (completion_words, rank)
    VALUES ('hashsize', 16000000), ('automerge', 16), ('crisismerge', 64);
"""
ADD_TO_GROUPS = """
INSERT INTO groups
SELECT id, history, grp, prompt, kind, step, time, line,
    scored, total, lowest, highest, failures, cut_off, invalid
FROM entries WHERE {} ON CONFLICT (grp, history) DO UPDATE SET
    entry = min(entry, excluded.entry), time = min(time, excluded.time), line = min(line, excluded.line),
    scored = scored + excluded.scored, total = total + excluded.total,
    lowest = min(lowest, excluded.lowest), highest = max(highest, excluded.highest),
    failures = failures + excluded.failures, cut_off = cut_off + excluded.cut_off,
    invalid = invalid + excluded.invalid
"""
"""To be formatted with the condition that picks the entries."""
OF_ENTRY = f"r.id BETWEEN e.id << {PLACE_BITS} AND ((e.id + 1) << {PLACE_BITS}) - 1"
"""Joins `rollouts r` to `entries e`."""

# Thai, Japanese and Chinese have no spaces, so each of their characters counts as a word.
_UNSPACED = re.compile("([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff])")


def as_words(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \1 ", sendable(text))
