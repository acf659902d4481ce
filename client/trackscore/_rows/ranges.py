"""The ranges of options, which a client checks for its defaults and a server for every row."""

import math


def format_weight_fault(weight: float) -> str | None:
    return None if 0 <= weight <= 1 else f"format_weight {weight} is not within 0 to 1"


def answer_size_fault(width: float, height: float) -> str | None:
    if 0 < width < math.inf and 0 < height < math.inf:
        return None
    return f"answer_size [{width:g}, {height:g}] is not two finite numbers above 0"
