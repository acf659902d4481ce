"""The steps that are timed."""

import json
import random
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from trackscore_server.answers.extraction import unfence
from trackscore_server.verifiers.rows import Json
from trackscore_server.verifiers.tracks.formats import format_named
from trackscore_server.verifiers.tracks.options import TASKS
from trackscore_tools.demo.synthetic import TYPICAL, Shape, make_step

Step = list[tuple[Json, list[str]]]
Rollouts = list[tuple[Json, str]]
_WORKING = "The second view rules out one reading, so I compare the others with the first frame again. "


def count_rollouts(step: Step) -> int:
    return sum(len(completions) for _, completions in step)


def untidy(step: Step) -> Step:
    """The same tracking answers, with the habits of real models. They earn what they did."""
    rng = random.Random(0)

    def rewritten(text: str) -> str:
        thought, _, rest = _at_answer(text)
        if not rest.endswith("</answer>"):
            return text
        entries = json.loads(rest.removesuffix("</answer>"))["tracks"]
        if rng.random() < 0.5:
            entries = [{**entry, "label": "the duck on the left"} for entry in entries]
        if rng.random() < 0.25:
            entries = json.loads(json.dumps(entries), parse_int=str)
        if rng.random() < 0.1:
            thought = thought.replace("</think>", _WORKING * 100 + "</think>")
        answer = '{"tracks": [\n' + ",\n".join(f"\t{json.dumps(entry)}" for entry in entries) + "\n]}"
        return f"{thought}<answer>\n```json\n{answer}\n```\n</answer>"

    return [(row, [rewritten(text) for text in texts]) for row, texts in step]


def text_step(verifier: str, groups: int, seed: int = 0) -> Step:
    """Questions with 16 different completions each, about half of them right."""
    rng, step = random.Random(seed), []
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
    answers = [unfence(_at_answer(text)[2].removesuffix("</answer>").strip()) for text in texts]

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


def seg_step(pt_step: Step) -> Step:
    """The same rows and reasoning, each with a box and three points of each kind, in OneThinker's form."""
    rng, step = random.Random(0), []

    def answer(targets: list[Any]) -> str:
        target = rng.choice([target for target in targets if target["visible"]] or targets)
        x, y = target.get("xy", (500, 500))
        box = [
            x - rng.randint(30, 150),
            y - rng.randint(30, 150),
            x + rng.randint(30, 150),
            y + rng.randint(30, 150),
        ]
        on, off = (
            [[x + rng.randint(-far, far), y + rng.randint(-far, far)] for _ in range(3)] for far in (25, 200)
        )
        return json.dumps(
            {"time": target["frame"], "boxes": box, "positive_points": on, "negative_points": off}
        )

    for row, completions in pt_step:
        answers = (f"<answer>{answer(row['objects'][0]['targets'])}</answer>" for _ in completions)
        texts = [text.partition("<answer>")[0] + new for text, new in zip(completions, answers, strict=True)]
        step.append(({**row, "task": "seg", "answer_format": "boxes"}, texts))
    return step


def mask_step(pt_step: Step) -> Step:
    """The same rows, whose answers give each frame the true mask of some frame."""
    rng, step = random.Random(0), []
    for row, completions in pt_step:
        shown = [(track["id"], t) for track in row["objects"] for t in track["targets"] if t["visible"]]
        answers = (
            [{"id": id_, "frame": t["frame"], "mask": rng.choice(shown)[1]["mask"]} for id_, t in shown]
            for _ in completions
        )
        texts = [json.dumps({"tracks": entries}).replace("<", "\\u003c") for entries in answers]
        step.append(({**row, "task": "mask"}, [f"<answer>{text}</answer>" for text in texts]))
    return step


def waiting_step(verifier: str, groups: int, seed: int = 0) -> Step:
    """For `judge`, `caption` or the example plug-in. No answer repeats, since the judge remembers."""
    question = {"question": "Which animal swims?", "options": ["a dog", "a duck"], "answer": "B"}
    rows: dict[str, Json] = {
        "judge": {"question": question["question"], "expected_answer": "a duck"},
        "caption": {
            "questions": [{**question, "question": f"Which animal comes {n}th?"} for n in range(4, 8)]
        },
        "estimate": {"expected_answer": "8"},
    }
    row = {**rows[verifier], "verifier": verifier}
    texts = [
        f"<think>{_WORKING * 22}</think> <answer>{seed}.{number}</answer>" for number in range(16 * groups)
    ]
    return [(row, texts[start : start + 16]) for start in range(0, len(texts), 16)]


def _at_answer(text: str) -> tuple[str, str, str]:
    return text.rpartition("<answer>")
