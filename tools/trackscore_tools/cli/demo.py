"""trackscore demo"""

import argparse
import textwrap
import time

from trackscore import Client, Score
from trackscore._rows import Encoder
from trackscore_tools.cli import status
from trackscore_tools.demo.samples import DEMONSTRATIONS
from trackscore_tools.demo.synthetic import Shape, make_step
from trackscore_tools.files.records import Record
from trackscore_tools.runs.rollouts import ScoredRecord
from trackscore_tools.runs.summary import Summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The demo takes none."""


def run(arguments: argparse.Namespace) -> int:
    step = list(make_step(Shape(groups=48)))
    with Client.local() as client:
        print(f"A private server is listening on {client.target}.")
        groups = client.score_groups(
            ((shown.row, shown.answers.values()) for shown in DEMONSTRATIONS), details=True
        )
        for shown, scores in zip(DEMONSTRATIONS, groups, strict=True):
            print(f"\n{shown.title}")
            for label, score in zip(shown.answers, scores, strict=True):
                print(f"  {score.reward:.2f}  {label:<24}{_explain(score)}")
                if "answer_format" in shown.row:
                    print(textwrap.indent(shown.answers[label], " " * 8))

        started_at = time.perf_counter()
        results = list(client.score_groups(step))
        seconds = time.perf_counter() - started_at

    summary = Summary(Encoder())
    for line, ((row, texts), scores) in enumerate(zip(step, results, strict=True)):
        summary.add(
            ScoredRecord(Record(line, "", {**row, "completions": texts}), row["verifier"], texts, scores)
        )
    print(f"\nA synthetic step of {summary.all.rollouts} rollouts, scored in {seconds * 1000:.0f} ms:")
    print(summary)
    return status.OK


def _explain(score: Score) -> str:
    if score.reason_detail:
        return score.reason_detail
    if "first_iou" in score.figures:
        return f"read as {score.extracted_answer}"
    if score.object_scores is None:
        verdict = "matches the gold" if score.reward else "does not match the gold"
        return f"read as {score.extracted_answer}, which {verdict}"
    parts = []
    for item in score.object_scores:
        frames = []
        for frame in item.frame_scores:
            if not frame.matched:
                frames.append("unanswered")
            elif not frame.gt_visible:
                frames.append("wrongly seen" if frame.predicted_visible else "rightly hidden")
            elif not frame.predicted_visible:
                frames.append("wrongly hidden")
            elif frame.in_mask is None:
                frames.append(f"IoU {frame.iou:.2f}")
            else:
                frames.append("hit" if frame.in_mask else "miss")
        label = "" if item.assigned_prediction_id is None else f" (as id {item.assigned_prediction_id})"
        parts.append(f"object {item.id}{label}: {', '.join(frames)}")
    if score.extra_entry_count:
        parts.append(f"extra entries: {score.extra_entry_count}")
    return "; ".join(parts)
