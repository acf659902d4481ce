import io
import json
import random
import tracemalloc
from dataclasses import replace

import pytest
from PIL import Image

from tests.support.native import native_answer
from tests.tools.datasets.sources import run, write_lines
from trackscore._rows import Encoder
from trackscore._rows.stored import data_url
from trackscore_tools.demo.synthetic import Shape, make_step
from trackscore_tools.diagnose import Examination
from trackscore_tools.files.records import record_of_line
from trackscore_tools.rows import unlimited_scorer
from trackscore_tools.runs.rollouts import score_records

SHAPE = Shape(groups=24, completions=2, tasks=("box",), objects=(1, 2), frames=(4, 6), picture=(480, 640))
PIXELS = {"metadata": {"original_video_size": {"width": 1920, "height": 1080}}}


@pytest.fixture
def diagnose(tmp_path, server):
    def diagnose(rows, *flags, as_json=True):
        file = write_lines(tmp_path / "rollouts.jsonl", rows)
        result = run("diagnose", file, "--target", server.target, *["--json"] * as_json, *flags)
        assert result.status == 0, result.err
        return json.loads(result.out) if as_json else result.out

    return diagnose


def rollouts(
    name="tracks", *, tasks=("box",), size=(1000, 1000), alter=lambda place: place, shift=0, **fields
):
    """A policy that is right, and writes its answers so."""
    for row, _ in make_step(replace(SHAPE, tasks=tasks)):
        entries = [
            (
                track["id"],
                target["frame"] + shift,
                (place := target.get("bbox") or target.get("xy")) and alter(place),
            )
            for track in row["objects"]
            for target in track["targets"]
            if target["visible"] or (name == "tracks" and row["task"] != "ref")
        ]
        yield {**row, **fields, "completion": native_answer(name, row["task"], entries, size=size)}


@pytest.mark.parametrize(
    ("how", "cause", "remedy"),
    [
        ({"name": "gemini", "tasks": ("pt", "box", "ref")}, "as gemini", "set answer_format to gemini"),
        ({"name": "molmo", "tasks": ("pt",)}, "as molmo", "set answer_format to molmo"),
        ({"size": (1, 1)}, "in fractions", "set answer_size to [1, 1]"),
        ({"size": (100, 100), "tasks": ("ref",)}, "in percent", "set answer_size to [100, 100]"),
        ({"size": (640, 480), "tasks": ("pt",)}, "in the picture's pixels", "set answer_size to [640, 480]"),
        (
            {"name": "qwen", "size": (1316, 728), **PIXELS},
            "as qwen, in pixels after Qwen's resize (max_pixels 1003520)",
            "set answer_format to qwen, and set answer_size to [1316, 728]",
        ),
        ({"alter": lambda b: [b[1], b[0], b[3], b[2]]}, "with x and y swapped", "whether x or y comes first"),
        (
            {"alter": lambda b: [*b[:2], b[2] - b[0], b[3] - b[1]]},
            "with width and height for the second corner",
            "",
        ),
        ({"shift": -1}, "with frames off by one (+1)", "number the prompt's frames"),
        (
            {"name": "qwen", "require_answer_tags": True},
            "as qwen, without answer tags",
            "set require_answer_tags to false",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_true_cause_comes_first_with_what_it_would_earn(diagnose, how, cause, remedy):
    result = diagnose(rollouts(**how))
    best = result["findings"][0]
    assert (best["cause"], best["mean_reward"]) == (f"read {cause}", pytest.approx(1))
    assert remedy in best["remedy"] and result["mean_reward"] < 0.8


@pytest.mark.parametrize(
    ("damage", "cause", "cut_off"),
    [
        (
            lambda text: text.replace("<answer>", "<answer>```json\n").replace("</", "```</"),
            "with lenient parsing",
            0,
        ),
        (lambda text: text[:-30] + "</answer>", "with salvage parsing", 0),
    ],
)
def test_the_least_parsing_that_helps_is_named(diagnose, damage, cause, cut_off):
    result = diagnose(
        {**row, "parsing": "strict", "completion": damage(row["completion"])} for row in rollouts()
    )
    assert [finding["cause"] for finding in result["findings"]] == [f"read {cause}"]
    assert (result["mean_reward"], result["shares"]["cut_off"]) == (0, cut_off)


@pytest.mark.parametrize(("every", "mean"), [(1, 0), (2, 1)])
def test_cut_off_answers_ask_for_more_tokens_and_not_for_another_parser(diagnose, every, mean):
    rows = [{**row, "parsing": "strict"} for row in rollouts()]
    for row in rows[::every]:
        row["completion"] = row["completion"][:-30]
    result = diagnose(rows)
    finding = {"cause": "cut off", "mean_reward": mean, "remedy": "raise the token limit"}
    assert result["findings"] == [{**finding, "tasks": ["tracks/box"]}]
    assert result["shares"]["cut_off"] == 1 / every


def test_a_healthy_run_has_no_findings(diagnose):
    step = make_step(replace(SHAPE, tasks=("pt", "box", "ref"), completions=8))
    rows = [{**row, "completions": texts} for row, texts in step]
    result = diagnose([*rows, {"verifier": "math", "expected_answer": "1", "completion": "?"}])
    assert result["mean_reward"] > 0.4 and (result["findings"], result["well_formed_as"]) == ([], {})
    assert max(result["shares"]["cut_off"], result["shares"]["one_position"]) < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_no_reading_is_named_for_what_larger_boxes_earn_by_chance(diagnose, seed):
    rng = random.Random(seed)

    def anywhere(_):
        x, y = rng.randint(100, 450), rng.randint(100, 450)
        return [x, y, x + 20, y + 20]

    result = diagnose(rollouts(alter=anywhere, reward_rule="idf1"))
    assert result["findings"] == [] and result["shares"]["no_better_than_blind"] > 0.9


def test_a_policy_that_never_looks_is_told_so_even_in_the_wrong_format(diagnose):
    result = diagnose(rollouts("qwen", alter=lambda _: [0, 0, 9, 9], reward_rule="idf1"))
    assert (result["findings"], result["well_formed_as"]) == ([], {"qwen": 1})
    text = diagnose(rollouts(alter=lambda _: [0, 0, 9, 9]), as_json=False)
    assert "No other reading" in text and "100.0%  repeat one position throughout" in text


def test_a_finding_names_the_tasks_it_is_for_and_following_it_gives_its_reward(diagnose):
    rows = [*rollouts(tasks=("pt",)), *rollouts("gemini")]
    assert "Read as gemini these earn 1.00, not 0.50: set answer_format to gemini (tracks/box)" in diagnose(
        rows, as_json=False
    )
    followed = diagnose(rollouts("gemini"), "--answer-format=gemini")
    assert (followed["mean_reward"], followed["findings"]) == (pytest.approx(1), [])


@pytest.mark.parametrize(
    ("convert", "cause"),
    [
        (lambda time, length: time * 1000, "in milliseconds"),
        (lambda time, length: time / length, "in fractions of the duration"),
        (lambda time, length: time * 30, "in frames at 30 a second"),
        (lambda time, length: time / length * 16 + 0.5, "in the numbers of the frames shown, from 1"),
        (lambda time, length: time + 1, None),
    ],
)
def test_spans_in_other_units(diagnose, convert, cause):
    rng, rows = random.Random(0), []
    for _ in range(30):
        length = rng.randint(30, 90)
        span = [start := rng.randint(0, length - 10), start + 10]
        shown = {"frame_seconds": [(index + 0.5) * length / 16 for index in range(16)]}
        text = " to ".join(str(convert(time, length)) for time in span)
        rows.append({"spans": [span], "duration": length, "metadata": shown, "completion": text})
    findings = diagnose(rows)["findings"]
    assert [(f["cause"], f["mean_reward"]) for f in findings[:1]] == [
        (f"read {cause}", pytest.approx(1))
    ] * bool(cause)


def test_of_an_inline_picture_only_its_size_is_kept(masking_client):
    Image.new("L", (640, 480)).save(picture := io.BytesIO(), "BMP")
    url = data_url(picture.getvalue(), "image/bmp")
    others = [{"spans": [[0, 1]]}, {"verifier": "math", "expected_answer": "1"}] * 4
    rows = [*rollouts(size=(640, 480)), *({**row, "completion": "?"} for row in others)]
    lines = (json.dumps({**row, "images": [url], "metadata": {"copy": url}}) for row in rows)
    records = (record_of_line(number, line) for number, line in enumerate(lines))
    examination = Examination(unlimited_scorer())
    tracemalloc.start()
    try:
        for item in score_records(masking_client, records, Encoder()):
            examination.add(item)
        kept = tracemalloc.take_snapshot().traces
    finally:
        tracemalloc.stop()
    # The loop and the reader may still hold the last line: its text, and its two copies of the picture.
    assert sum(trace.size >= len(url) for trace in kept) <= 3
    assert "set answer_size to [640, 480]" in examination.conclude().findings[0].remedy
