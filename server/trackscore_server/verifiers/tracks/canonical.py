"""One spelling for an answer's JSON, so that equal answers have equal texts."""

import json
import re

import msgspec

_ENCODER = msgspec.json.Encoder(order="sorted")
_EXPONENT = re.compile(r"e[-+\d]")


def canonical_json(valid_json: str) -> str:
    """What Python's `json` writes with sorted keys and no spaces, as NeMo Gym's `extracted_answer` is.

    >>> canonical_json('{"b": 1.50, "a": [0.00001]}')
    '{"a":[1e-05],"b":1.5}'
    """
    try:
        text = _ENCODER.encode(msgspec.json.decode(valid_json)).decode()
    except (msgspec.MsgspecError, ValueError):
        # It refuses NaN, infinities and lone surrogates.
        pass
    else:
        # msgspec is far quicker. It differs only in very large or small floats, and in what it escapes.
        if text.isascii() and "\x7f" not in text and "0.0000" not in text and not _EXPONENT.search(text):
            return text
    return json.dumps(json.loads(valid_json), sort_keys=True, separators=(",", ":"))
