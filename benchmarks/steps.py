"""The steps that are timed."""

import json
import random
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from trackscore_server.verifiers.rows import Json
from trackscore_server.verifiers.tracks.formats import format_named
from trackscore_server.verifiers.tracks.options import TASKS
from trackscore_tools.demo.synthetic import TYPICAL, Shape, make_step

Step = list[tuple[Json, list[str]]]
_WORKING = "The second view rules out one reading, so I compare the others with the first frame again. "


def text_step(verifier: str, groups: int) -> Step:
    """Questions with 16 different completions each, about half of them right."""
    rng, step = random.Random(0), []
    for _ in range(groups):
        row, answers = _temporal(rng) if verifier == "temporal" else _question(rng, verifier)
        completions = [
            f"<think>{_WORKING * sentences}</think> {rng.choice(answers + answers[:1] * 2)}"
            for sentences in rng.sample(range(5, 40), 16)
        ]
        step.append((row, completions))
    return step


def _question(rng: random.Random, verifier: str) -> tuple[Json, list[str]]:
    """A row, and four answers of which the first is right."""
    row: Json = {"verifier": verifier}
    if verifier == "mcqa":
        answers = list("ABCD")
        row["options"] = [{letter: f"the view from side {letter}"} for letter in answers]
    else:
        answers = [rf"\frac{{{rng.randint(1, 99)}}}{{{rng.randint(101, 999)}}}" for _ in range(4)]
    row |= {"expected_answer": answers[0], "reward_model": {"ground_truth": answers[0]}}
    return row, [rf"\boxed{{{answer}}}" for answer in answers]


def _temporal(rng: random.Random) -> tuple[Json, list[str]]:
    spans = [[start := rng.randint(0, 300) / 10, round(start + rng.uniform(2, 20), 1)] for _ in range(4)]
    forms = ("{} to {}", "{} to {}", '{{"time": [{}, {}]}}', "It happens in {} - {} seconds.")
    answers = [f"<answer>{form.format(*span)}</answer>" for form, span in zip(forms, spans, strict=True)]
    return {"verifier": "temporal", "spans": spans[:1], "duration": 50}, answers


def expressible(shape: Shape, name: str) -> Shape:
    """The part of a shape that this answer format can express."""
    answer_format = format_named(name)
    tasks = tuple(task for task in shape.tasks if TASKS[task].geometry in answer_format.geometries)
    return replace(shape, tasks=tasks, objects=(1, 1) if answer_format.one_object else shape.objects)


def format_step(shape: Shape, name: str) -> Step:
    """The same answers in any format. Rows have `frame_times` if it goes by them, as built rows do."""
    step = list(make_step(shape, answer_format=name))
    for row, _ in step if format_named(name).has_times else ():
        frames = [target["frame"] for target in row["objects"][0]["targets"]]
        row["frame_times"] = [{"frame": frame, "seconds": float(frame)} for frame in frames]
    return step


def mixed_step(groups: int) -> Step:
    """Tracking and multiple-choice rows in turn."""
    halves = make_step(replace(TYPICAL, groups=groups // 2)), text_step("mcqa", groups // 2)
    return [pair for pairs in zip(*halves, strict=True) for pair in pairs]


def with_options(step: Step, **options: str) -> Step:
    return [({**row, **options}, completions) for row, completions in step]


def parsing_alone(step: Step) -> Callable[[], None]:
    """One `json.loads` of every tracking answer in the step: a unit of time that moves with the machine."""
    texts = [text for _, completions in step for text in completions if text.endswith("</answer>")]
    answers = [text[text.index("<answer>") + len("<answer>") : -len("</answer>")] for text in texts]

    def parse() -> None:
        for answer in answers:
            json.loads(answer)

    return parse


def parts_steps(groups: int) -> dict[str, tuple[Step, Step]]:
    """A letter with its evidence, in the ways that models write the two.

    Each step comes with its parts as rows of their own, whose completions hold only their own answers.
    """
    rng, choice = random.Random(0), {"options": ["fog", "rain", "snow", "hail"], "expected_answer": "B"}
    spans = [
        (
            row,
            [(text.rpartition("<answer>")[0], (rng.randrange(20), rng.randrange(20, 60))) for text in texts],
        )
        for row, texts in text_step("temporal", groups)
    ]
    boxes = [
        (row, [(thought, (rest.partition("</answer>")[0],)) for thought, _, rest in map(_at_answer, texts)])
        for row, texts in make_step(replace(TYPICAL, groups=groups))
    ]

    def steps(rows: list[Any], both: str, evidence: str) -> tuple[Step, Step]:
        together: Step = []
        apart: Step = []
        for row, rollouts in rows:
            written = [(thought, rng.choice("ABCD"), evidence.format(*own)) for thought, own in rollouts]
            parts = {"parts": {"answer": choice, "evidence": row}}
            together.append((parts, [thought + both.format(*answers) for thought, *answers in written]))
            apart.append((choice, [f"{thought}<answer>{letter}</answer>" for thought, letter, _ in written]))
            apart.append((row, [f"{thought}<answer>{own}</answer>" for thought, _, own in written]))
        return together, apart

    return {
        "a span in glue": steps(spans, "<answer>{}</answer><glue>{}</glue>", "[({}, {})]"),
        "a span on its line": steps(spans, "<answer>{}, {}</answer>", "from {} to {} seconds"),
        "fenced boxes": steps(boxes, "<answer>{}\n{}</answer>", "```json\n{}\n```"),
    }


def _at_answer(text: str) -> tuple[str, str, str]:
    return text.rpartition("<answer>")
