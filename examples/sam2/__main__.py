"""Runs SAM 2 on a policy's answers to `seg` rows, and has trackscore give the J&F of its masks.

trackscore build mevis MeViS/valid_u --whole --task seg --answer-format boxes -o rows.jsonl
trackscore eval rows.jsonl --endpoint URL --model NAME -o answers.jsonl
python -m examples.sam2 answers.jsonl --output sam2
"""

import argparse
import json
import subprocess
from functools import lru_cache
from pathlib import Path

from examples.sam2.segmenter import MODEL, Clip, Json, as_rle, load

parser = argparse.ArgumentParser(prog="python -m examples.sam2", description=__doc__.partition("\n")[0])
parser.add_argument("answers", type=Path, help="JSON Lines: rows in build's default layout, with completions")
parser.add_argument("--output", type=Path, default=Path("sam2"), help="a folder (%(default)s)")
parser.add_argument("--model", default=MODEL, help="(%(default)s)")
parser.add_argument("--trackscore", default="trackscore", metavar="PROGRAM", help="(%(default)s)")
arguments = parser.parse_args()
model = load(arguments.model)


@lru_cache(maxsize=1)
def clip_of(pictures: tuple[str, ...], size: tuple[int, int]) -> Clip:
    """The answers about one video follow one another, and share its encoded frames."""
    return Clip(model, pictures, size)


def masks_for(row: Json, score: Json) -> str:
    """An answer to the same row as a `mask` row. An unreadable answer stays one, and counts as 0."""
    if score["extracted_answer"] is None:
        return ""
    parts = row["responses_create_params"]["input"][-1]["content"]
    pictures = tuple(part["image_url"] for part in parts if part["type"] == "input_image")
    size, tracks = row["metadata"]["original_video_size"], []
    # trackscore has read the answer, whatever its format. Built rows number their pictures from 1.
    for prompt in json.loads(score["extracted_answer"])[:1]:
        if 1 <= prompt["frame"] <= len(pictures):
            masks = clip_of(pictures, (size["height"], size["width"])).segment(prompt, prompt["frame"] - 1)
            tracks = [{"id": 1, "frame": at + 1, "mask": as_rle(mask)} for at, mask in masks.items()]
    return f"<answer>{json.dumps({'tracks': tracks})}</answer>"


def score(file: Path, output: Path, *flags: object) -> None:
    if status := subprocess.call([arguments.trackscore, "score", file, "-o", output, *map(str, flags)]):
        raise SystemExit(status)


arguments.output.mkdir(parents=True, exist_ok=True)
prompts_file, masks_file = arguments.output / "prompts.jsonl", arguments.output / "masks.jsonl"
score(arguments.answers, prompts_file, "--details")
rows = arguments.answers.read_bytes().splitlines()
with masks_file.open("w") as masks_output:
    for result in map(json.loads, prompts_file.read_text().splitlines()):
        row = json.loads(rows[result["line"] - 1])
        truth = {
            name: row[name] for name in ("source_id", "metadata", "objects", "benchmark_rules") if name in row
        }
        line = {**truth, "task": "mask", "reward_rule": "viou", "completion": masks_for(row, result)}
        print(json.dumps(line), file=masks_output)
score(masks_file, arguments.output / "scores.jsonl", "--summary", arguments.output / "summary.json")
