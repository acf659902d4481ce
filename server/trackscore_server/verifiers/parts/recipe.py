"""Checks a row of parts, and adds the parts' scores up."""

import math
import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import msgspec

from trackscore._rows.parts import MOST_PARTS, part_fault
from trackscore._rows.values import count_fault
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.verifiers.base import InvalidRow

# Names go into trainers' logs, flags and configuration files as they are.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_TAG = re.compile(r"[A-Za-z][\w:-]{0,63}")


class Recipe(NamedTuple):
    """A valid row of parts. Each list is in the row's order."""

    names: list[str]
    shares: list[float]
    """The weights, scaled to sum to 1."""
    needs: list[tuple[int, int]]
    """Each part that needs another, with that one. A part comes after the one that it needs."""
    grounded: tuple[int, int] | None
    """In a question with its evidence, the multiple-choice part and the temporal one."""

    @classmethod
    def of(cls, row: pb.PartsRow) -> "Recipe":
        """Raises `InvalidRow`. The parts' own rows are for their verifiers to check."""
        if fault := count_fault(len(row.parts), "parts", most=MOST_PARTS):
            raise InvalidRow(fault)
        parts = row.parts[:]
        names = [part.name for part in parts]
        weights = [part.weight if part.HasField("weight") else 1.0 for part in parts]
        kinds = [part.group.WhichOneof("row") for part in parts]
        for part, weight, kind in zip(parts, weights, kinds, strict=True):
            if fault := _fault_of(part, weight, kind, names):
                raise InvalidRow(part_fault(part.name, fault))
        if not any(weights):
            raise InvalidRow("a row of parts needs a part whose weight is above 0")
        # By way of the greatest, since the sum of huge weights need not be finite.
        scaled = [weight / max(weights) for weight in weights]
        is_grounded = kinds.count("mcqa") == kinds.count("temporal") == 1
        grounded = (kinds.index("mcqa"), kinds.index("temporal")) if is_grounded else None
        return cls(names, [weight / sum(scaled) for weight in scaled], _needs(parts, names), grounded)

    def combine(self, scores: Sequence[pb.Score], *, details: bool) -> pb.Score:
        """From one rollout's score in each part."""
        rewards = [score.reward for score in scores]
        for part, needed in self.needs:
            rewards[part] *= rewards[needed]
        whole, total, answers, replies = pb.Score(format_ok=True), 0.0, {}, []
        parts = whole.parts
        for index, name in enumerate(self.names):
            score, parts[name] = scores[index], rewards[index]
            total += self.shares[index] * rewards[index]
            if details:
                whole.weighted_parts[name] = self.shares[index] * rewards[index]
            if not score.format_ok:
                whole.format_ok = False
            if score.gave_up:
                whole.gave_up = True
            if score.reason and not whole.reason:
                whole.reason, whole.reason_detail = score.reason, part_fault(name, score.reason_detail)
            if answer := score.extracted_answer:
                answers[name] = answer
            if reply := score.judge_reply:
                replies.append(f"{name}: {reply}")
            if not (self.grounded and index in self.grounded):
                for figure, number in score.figures.items():
                    whole.figures[f"{name}/{figure}"] = number
        # Shares such as three thirds can miss 1 in the last digit.
        whole.reward = 1 if total > 1 - 1e-15 else total
        if answers:
            whole.extracted_answer = msgspec.json.encode(answers).decode()
        if replies:
            whole.judge_reply = "\n\n".join(replies)
        if self.grounded:
            choice, evidence, figures = (
                scores[self.grounded[0]],
                scores[self.grounded[1]].figures,
                whole.figures,
            )
            figures["accuracy"] = choice.reward == 1
            figures["first_iou"], figures["first_iop"] = evidence["first_iou"], evidence["first_iop"]
        return whole


def _fault_of(part: pb.Part, weight: float, kind: str | None, names: list[str]) -> str | None:
    if not _NAME.fullmatch(part.name):
        return "a name must be 1 to 64 letters, digits, underscores and hyphens"
    if names.count(part.name) > 1:
        return "another part has the same name"
    if kind == "parts":
        return "a part cannot have parts of its own"
    if not 0 <= weight < math.inf:
        return f"its weight must be finite and not negative, not {weight:g}"
    if part.needs and part.needs not in names:
        return f"it needs {part.needs!r:.80}, which is no part of this row"
    if part.tag and not _TAG.fullmatch(part.tag):
        return f"its tag must be a name such as glue, without angle brackets, not {part.tag!r:.80}"
    return None


def _needs(parts: Sequence[pb.Part], names: list[str]) -> list[tuple[int, int]]:
    needs = {index: names.index(part.needs) for index, part in enumerate(parts) if part.needs}
    if needs.keys().isdisjoint(needs.values()):
        return list(needs.items())
    try:
        order = TopologicalSorter({part: [needed] for part, needed in needs.items()}).static_order()
        return [(part, needs[part]) for part in order if part in needs]
    except CycleError as error:
        cycle = [names[index] for index in reversed(error.args[1])]
        raise InvalidRow(part_fault(cycle[0], f"the needs form a cycle: {' needs '.join(cycle)}")) from None
