"""A verifier in one module: the completion must be the row's word, backwards."""

import json

from trackscore_server.verifiers.base import InvalidRow
from trackscore_server.verifiers.text import answered, texts_of


class Mirror:
    def __init__(self, settings):
        """Nothing about it can be set."""

    def score(self, *, row, predictions, context):
        if not (word := json.loads(row.fields_json).get("word")):
            raise InvalidRow("word is missing")
        return [answered(right=text == word[::-1]) for text in texts_of(predictions)]

    def close(self):
        """There is nothing to stop."""
