"""The steps that are timed."""

import json
import random
from collections.abc import Callable
from dataclasses import replace

from trackscore_server.demo.synthetic import TYPICAL, Json, make_step

Step = list[tuple[Json, list[str]]]
_WORKING = "The second view rules out one reading, so I compare the others with the first frame again. "


def text_step(verifier: str, groups: int) -> Step:
    """Questions with 16 different completions each, about half of them right."""
    rng, step = random.Random(0), []
    for _ in range(groups):
        row: Json = {"verifier": verifier}
        if verifier == "mcqa":
            answers = list("ABCD")
            row["options"] = [{letter: f"the view from side {letter}"} for letter in answers]
        else:
            answers = [rf"\frac{{{rng.randint(1, 99)}}}{{{rng.randint(101, 999)}}}" for _ in range(4)]
        row |= {"expected_answer": answers[0], "reward_model": {"ground_truth": answers[0]}}
        completions = [
            rf"<think>{_WORKING * sentences}</think> \boxed{{{rng.choice(answers + answers[:1] * 2)}}}"
            for sentences in rng.sample(range(5, 40), 16)
        ]
        step.append((row, completions))
    return step


def mixed_step(groups: int) -> Step:
    """Tracking and multiple-choice rows in turn."""
    halves = make_step(replace(TYPICAL, groups=groups // 2)), text_step("mcqa", groups // 2)
    return [pair for pairs in zip(*halves, strict=True) for pair in pairs]


def with_options(step: Step, **options: str) -> Step:
    return [({**row, **options}, completions) for row, completions in step]


def yardstick(step: Step) -> Callable[[], None]:
    """One `json.loads` of every tracking answer in the step: a unit of time that moves with the machine."""
    texts = [text for _, completions in step for text in completions if text.endswith("</answer>")]
    answers = [text[text.index("<answer>") + len("<answer>") : -len("</answer>")] for text in texts]

    def parse() -> None:
        for answer in answers:
            json.loads(answer)

    return parse
