"""The viewer's replies to its page, as data. server.py does the HTTP."""

import threading
from functools import lru_cache
from sqlite3 import Connection, Row

from trackscore_server.verifiers.rows import Json, ShownPicture
from trackscore_tools.diagnose import Examination
from trackscore_tools.files.chats import Picture
from trackscore_tools.pictures import Thumbnail, named_pictures
from trackscore_tools.report.cards import Cards
from trackscore_tools.rows import unlimited_scorer
from trackscore_tools.runs.identity import MOST_SHOWN
from trackscore_tools.runs.rollouts import ScoredRecord
from trackscore_tools.view import queries
from trackscore_tools.view.following import Follower
from trackscore_tools.view.listing import page_of
from trackscore_tools.view.queries import NotFound, Query

_GLIMPSE_CHARACTERS = 200
_MOST_CARDS, _MOST_STEPS, _STEPS_DRAWN = 64, 500, 8
_DIAGNOSED_GROUPS, _DIAGNOSED_CHARACTERS = 128, 20_000_000
# A diagnosis takes seconds, so it stands until its rollouts have grown by this factor.
_DIAGNOSE_AT_GROWTH = 1.2


class Replies:
    """Each public method but `picture` answers the address /api/METHOD/..., and may raise `NotFound`."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._diagnoses: dict[object, Json] = {}
        # These two take the most memory, so browsers' requests take turns at them.
        self._diagnosing, self._decoding = threading.Lock(), threading.Semaphore(2)

    def state(self, db: Connection, query: Query) -> Json:
        follower = self._follower
        return {
            "rollouts": follower.index.rollouts,
            "rewards": sorted(follower.index.rewards),
            "restarts": follower.restarts,
            "isBehind": follower.is_behind,
            "error": follower.error,
        }

    def series(self, db: Connection, query: Query) -> Json:
        return {**queries.series(db, query), "choices": queries.choices(db)}

    def findings(self, db: Connection, query: Query) -> Json:
        key = self._follower.restarts, *sorted(query.items())
        with self._diagnosing:
            groups, count = queries.sample_of_groups(db, query, _DIAGNOSED_GROUPS)
            if key not in self._diagnoses or count > self._diagnoses[key]["of"] * _DIAGNOSE_AT_GROWTH:
                self._diagnoses[key] = {"of": count, "diagnosis": self._diagnose(db, groups)}
            return self._diagnoses[key]

    def rollouts(self, db: Connection, query: Query) -> Json:
        page = page_of(db, query)
        load = lru_cache(1)(lambda entry: self._load(db, entry))
        lines = []
        for line in page.rollouts:
            item: ScoredRecord = load(line["entry"])
            text = item.error or item.completions[line["place"]]
            shown = {name: line[name] for name in ("step", "kind", "label", "reward", "reason")}
            lines.append(
                {**shown, "address": _address(line), "glimpse": _glimpse(text, query.get("text", ""))}
            )
        return {
            "rollouts": lines,
            "count": page.count,
            "isCapped": page.is_capped,
            "hasMore": page.has_more,
            "choices": queries.choices(db),
        }

    def rollout(self, db: Connection, query: Query, address: str, place: str) -> Json:
        line, entry = queries.rollout(db, address, place), queries.entry(db, address)
        cards, row = self._cards(db, entry)
        rollout = {**cards.rollout(line["place"]), **self._spread(db, entry["grp"])}
        return {"row": row, "rollout": rollout, "prompt": entry["promptAddress"]}

    def group(self, db: Connection, query: Query, address: str) -> Json:
        entry = queries.entry(db, address)
        group = queries.group(db, entry["grp"])
        cards = lru_cache(1)(lambda id_: Cards(self._load(db, id_)))
        rollouts = [
            {**cards(line["entry"]).rollout(line["place"]), "address": _address(line)}
            for line in queries.members(db, entry["grp"], _MOST_CARDS)
        ]
        return {
            "row": self._cards(db, entry)[1],
            "rollouts": rollouts,
            "prompt": entry["promptAddress"],
            **_figures(group),
            **self._spread(db, entry["grp"]),
        }

    def prompt(self, db: Connection, query: Query, address: str) -> Json:
        """Its groups, and the best rollout of a few of them. Each has a row of its own, which may differ."""
        every = queries.groups_of_prompt(db, address)
        listed, groups = _spaced(every, _MOST_STEPS), []
        drawn = set(_spaced(listed, _STEPS_DRAWN))
        for id_ in listed:
            (best,) = queries.members(db, id_, 1)
            groups.append(
                {**_figures(queries.group(db, id_)), **self._spread(db, id_), "address": best["address"]}
            )
            if id_ in drawn:
                cards, row = self._cards(db, queries.entry(db, best["address"]))
                groups[-1] |= {
                    "row": row,
                    "best": {**cards.rollout(best["place"]), "address": _address(best)},
                }
        return {"groups": groups, "count": len(every)}

    def picture(self, db: Connection, address: str, place: str) -> Thumbnail:
        """By its place in a row, and never by a path, so only what a row names can be asked for."""
        record = self._load(db, queries.entry(db, address)["id"]).record
        pictures = {str(index): picture for index, picture in enumerate(named_pictures(record.fields))}
        with self._decoding:
            if place in pictures and (made := self._follower.finder.thumbnail(pictures[place], record)):
                return made
        raise NotFound

    def _load(self, db: Connection, entry_id: int) -> ScoredRecord:
        return self._follower.source.load(queries.token(db, entry_id))

    def _cards(self, db: Connection, entry: Row) -> tuple[Cards, Json]:
        """With its row."""
        item = self._load(db, entry["id"])

        def show(place: int, picture: Picture) -> ShownPicture | None:
            size = self._follower.finder.sides(picture, item.record)
            return size and ShownPicture(
                f"picture/{entry['address']}/{place}?{self._follower.restarts}", *size
            )

        cards = Cards(item)
        return cards, cards.row(show)

    def _spread(self, db: Connection, group_id: int) -> Json:
        rewards = [line["reward"] for line in queries.members(db, group_id, MOST_SHOWN)]
        is_tied = bool(queries.group(db, group_id)["tied"])
        return {"group": [reward for reward in rewards if reward is not None], "flat": is_tied}

    def _diagnose(self, db: Connection, groups: list[int]) -> Json | None:
        examination, room = Examination(unlimited_scorer()), _DIAGNOSED_CHARACTERS
        for group in groups:
            for entry in dict.fromkeys(line["entry"] for line in queries.members(db, group, MOST_SHOWN)):
                if room > 0 and not (item := self._load(db, entry)).error:
                    examination.add(item)
                    room -= sum(map(len, item.completions))
        if not examination.rows:
            return None
        diagnosis = examination.conclude()
        return {
            **diagnosis.to_dict(),
            "findings": diagnosis.findings_in_words(),
            "shares": diagnosis.shares_in_words(),
        }


def _address(line: Row) -> str:
    return f"{line['address']}/{line['place']}"


def _figures(group: Row) -> Json:
    mean = group["total"] / group["scored"] if group["scored"] else None
    shown = {name: group[name] for name in ("id", "step", "time", "line", "failures")}
    return {**shown, "mean": mean, "size": group["scored"] + group["invalid"]}


def _spaced(items: list[int], most: int) -> list[int]:
    """Evenly, with the first and the last."""
    return (
        items
        if len(items) <= most
        else [items[place * (len(items) - 1) // (most - 1)] for place in range(most)]
    )


def _glimpse(text: str, searched: str) -> str:
    """Around what was searched for, else the answer, else the end."""
    found = text.lower().find(searched.strip().lower()) if searched.strip() else -1
    start = max(found - _GLIMPSE_CHARACTERS // 8, 0) if found >= 0 else text.rfind("<answer>")
    if start < 0:
        start = max(len(text) - _GLIMPSE_CHARACTERS // 2, 0)
    return ("…" if start else "") + text[start : start + _GLIMPSE_CHARACTERS]
