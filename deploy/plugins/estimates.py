"""An example plug-in, for questions such as "How many ducks pass?". docs/rewards/plugins.md explains it."""

import re
from typing import Any

from trackscore_server.plugin import answer_text

# The bounds keep every number finite, and the search linear.
_ANSWER = re.compile(r"<answer>\s{0,99}(-?\d{1,15}(?:\.\d{1,15})?)\s{0,99}</answer>")


def estimate(row: dict[str, Any], completion: str) -> dict[str, float]:
    """1 less the relative error of the last answer, so that a near count beats a wild one."""
    # A row without a numeric gold raises here, and so is an error and never a reward.
    gold = float(row["expected_answer"])
    # A draft in the reasoning is no answer.
    answers = _ANSWER.findall(answer_text(completion) or "")
    if not answers:
        return {"reward": 0, "format_ok": False, "exact": 0}
    error = abs(float(answers[-1]) - gold)
    return {"reward": max(1 - error / (abs(gold) or 1), 0), "exact": error == 0}
