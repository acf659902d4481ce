"""A whole verifier in one module: the answer must be the row's word, backwards."""

import json

from trackscore.v1.scoring_pb2 import Score
from trackscore_server.verifiers.base import InvalidRow, Verifier, register
from trackscore_server.verifiers.readings import Change
from trackscore_server.verifiers.rows import ValidRow
from trackscore_server.verifiers.text import answer_texts, score_each


class MirrorRow(ValidRow):
    WARNINGS = {"palindrome": "the word is its own mirror"}  # noqa: RUF012
    OTHER_READINGS = (Change("case", str.lower, "in lower case", "ask for lower case"),)

    def __init__(self, fields, group, scorer):
        super().__init__(fields, group, scorer)
        self.word = fields["word"]

    def perfect_answer(self):
        return self.word[::-1]

    def blind_answers(self):
        return {"always_copy": self.word}

    def warnings(self):
        if self.word == self.word[::-1]:
            yield "palindrome", self.word

    @classmethod
    def figures(cls, of_score):
        return {"right length": float(of_score["letters_off"] == 0)}

    def drawing(self, pictures):
        return super().drawing(pictures) | {"gold": self.word[::-1]}


@register("mirror")
class Mirror(Verifier):
    ROW = MirrorRow

    def score(self, *, row, predictions, context):
        if not (word := json.loads(row.fields_json).get("word")):
            raise InvalidRow("word is missing")

        def score_text(text):
            figures = {"letters_off": abs(len(text) - len(word))}
            return Score(reward=text == word[::-1], format_ok=True, extracted_answer=text, figures=figures)

        return score_each(answer_texts(predictions), score_text, context)
