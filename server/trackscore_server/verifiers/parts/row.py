"""A row of parts as the tools see it. Whatever it offers is put together from what its parts do."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product

from trackscore._rows import values
from trackscore._rows.parts import part_fault, part_rows
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.answers.extraction import tagged_answer
from trackscore_server.verifiers.parts.sharing import EVIDENCE, GLUE, UNREAD, Sharing
from trackscore_server.verifiers.rows import GroupScorer, Json, PromptPictures, Scored, ValidRow

_MOST_POLICIES = 32
_LEAST_IOP = 0.5


@dataclass
class _PartScore:
    reward: float | None = None
    format_ok: bool = True
    extracted_answer: str | None = None
    extra_entry_count: int | None = None


class RowOfParts(ValidRow):
    def __init__(self, fields: values.Fields, group: pb.Group, scorer: GroupScorer) -> None:
        super().__init__(fields, group, scorer)
        self.parts: dict[str, ValidRow] = {}
        for part, own_fields in zip(self.message.parts, part_rows(fields).values(), strict=True):
            # Set, so that the server's format weight does not stand in for it.
            part.group.format_weight = part.group.format_weight
            self.parts[part.name] = scorer.row_of(own_fields, part.group)
        kinds = [scorer.built_in_for(part.group) for part in self.message.parts]
        self._sharing = Sharing(kinds, [part.tag for part in self.message.parts])
        self.asks_judge = bool(self.judged_parts())
        self.blind_answers_are_guesses = any(row.blind_answers_are_guesses for row in self.parts.values())

    def perfect_answer(self) -> str | None:
        answers = [row.perfect_answer() for row in self.parts.values()]
        return None if None in answers else self._joined([answer or "" for answer in answers])

    def blind_answers(self) -> dict[str, str]:
        """Each of one part's with each of the others'. A part that is judged, or has none, is left blank."""
        by_part = [(not row.asks_judge and row.blind_answers()) or {"": ""} for row in self.parts.values()]
        return {
            "+".join(filter(None, names)): self._joined(
                [own[name] for own, name in zip(by_part, names, strict=True)]
            )
            for names in islice(product(*by_part), _MOST_POLICIES)
            if any(names)
        }

    def judged_parts(self) -> dict[str, ValidRow]:
        return {name: row for name, row in self.parts.items() if row.asks_judge}

    def warnings(self) -> Iterator[tuple[str, str]]:
        for name, row in self.parts.items():
            yield from ((finding, part_fault(name, particulars)) for finding, particulars in row.warnings())

    @classmethod
    def figures(cls, of_score: Mapping[str, float]) -> Mapping[str, float]:
        """For a question with its evidence, NExT-GQA's. They go by the first span, whatever the choice."""
        if "first_iop" not in of_score:
            return of_score
        others = dict(of_score)
        accuracy, iou, iop = (others.pop(name) for name in ("accuracy", "first_iou", "first_iop"))
        is_grounded = float(iop >= _LEAST_IOP)
        grounding = {"mIoU": iou, "mIoP": iop, f"IoP@{_LEAST_IOP}": is_grounded}
        return {"accuracy": accuracy, "acc@gqa": accuracy * is_grounded, **grounding, **others}

    def drawing(self, pictures: PromptPictures) -> Json:
        # The pictures are shown once: by a part that draws on them, if there is one.
        kinds, drawn = self._sharing.kinds, []
        shows = min(
            range(len(kinds)), key=lambda index: (kinds[index] != "tracks", kinds[index] not in EVIDENCE)
        )
        for index, (part, row) in enumerate(zip(self.message.parts, self.parts.values(), strict=True)):
            weight = part.weight if part.HasField("weight") else 1
            own = row.drawing(pictures if index == shows else PromptPictures([], 0, []))
            drawn.append({**own, "name": part.name, "weight": weight, "needs": part.needs})
        return {"style": "parts", "parts": drawn}

    def answer_drawing(self, completion: str, score: Scored) -> Json:
        extracted, drawn = json.loads(score.extracted_answer or "{}"), []
        for index, ((name, row), (share,)) in enumerate(
            zip(self.parts.items(), self._sharing.share([completion]), strict=True)
        ):
            text, own = str(share), _PartScore(extracted_answer=extracted.get(name))
            # Evidence is quick to score again, and no other part may be: that could call the judge.
            if self._sharing.kinds[index] in EVIDENCE:
                text, own = self._evidence(index, row, completion, share)
            drawn.append(row.answer_drawing(text, own))
        return {"partDrawings": drawn}

    def _evidence(self, index: int, row: ValidRow, completion: str, share: object) -> tuple[str, _PartScore]:
        """The text in which the part found its evidence, and its own score."""
        texts = [
            text for text in (share, self._sharing.second_look(index, completion)) if isinstance(text, str)
        ]
        tries = list(zip(texts, self.scorer.scores(row.with_completions(texts)), strict=True))
        text, score = next((one for one in tries if one[1].reason not in UNREAD), tries[0])
        return text, _PartScore(
            score.reward, score.format_ok, score.extracted_answer, score.tracks.extra_entry_count
        )

    def _joined(self, answers: Sequence[str]) -> str:
        """One completion, from a completion for each part."""
        lines, tagged = [], []
        for answer, kind, tag in zip(answers, self._sharing.kinds, self._sharing.tags, strict=True):
            bare = tagged_answer(answer) or answer
            if tag := tag or (GLUE if kind == "temporal" else ""):
                tagged.append(f"<{tag}>{bare}</{tag}>")
            else:
                lines.append(f"```\n{bare}\n```" if kind in EVIDENCE else bare)
        return "".join(["<answer>" + "\n".join(lines) + "</answer>", *tagged] if lines else tagged)
