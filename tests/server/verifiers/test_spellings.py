"""The ways in which models write spans and boxes, with no option set but the answer format."""

import json

import pytest

from tests.support.rows import LEFT, LEFT_HALF, make_answer, make_row
from tests.support.scoring import ENCODER, SCORER, score

BOX, OTHER = [120, 250, 480, 700], [600, 50, 900, 200]
PICTURE = make_row("ref_box", [BOX], answer_format="qwen")
VIDEO = make_row("ref_box", [BOX, BOX], answer_format="qwen")
PAIR = make_row("ref_box", [BOX, BOX], [OTHER, OTHER], answer_format="qwen")
EMPTY_ANSWERS = ["[]", "none", "There are none.", "No Objects", "No tracks available.", '{"boxes": {}}']


def block(*entries):
    items = [{"time": time, "bbox_2d": box, "label": label} for time, box, label in entries]
    return f"```json\n{json.dumps(items)}\n```\n"


@pytest.mark.parametrize(
    "text",
    [
        *("from 1 to 2 minutes", "1 min to 120 s", "60 s to 2 min", "1-2 mins", "60 to 2 minutes", "1m~2m"),
        *("1 minute to 2", "[1, 2] minutes", "(1 min, 2 min)", "60000 to 120000 ms", "1:00 to 2:00 minutes"),
        *(
            "between 1 minute and 120 seconds",
            "0 h 1 min 0 s until 2 min",
        ),
        *(
            "1分到2分",
            "从第60秒至第120秒",
            "1分钟\uff5e2分钟",
            "60秒开始\uff0c120秒结束",
            "开始时间\uff1a60秒\uff0c结束时间\uff1a120秒",
        ),
        *(
            "<60.0 seconds> - <120.0 seconds>",
            "from <60.0 seconds> to <120.0 seconds>",
            "60 -> 120",
            "60 until 120",
        ),
        "It begins at 01:00 and finishes at 02:00.",
        "It starts at 60 s, when 2 dogs enter, and ends at 120 s.",
        "**Start time:** 1 minute\n**End time:** 2 minutes",
        "It starts at 1 and ends at 2 minutes.",
        "start=60, end=120",
        *(
            "<answer>60, 120</answer>",
            "from second 60 to second 120",
            "from t=60 to t=120",
            "1 to 2 (minutes)",
        ),
        *(r"So it is $\boxed{60 \text{ to } 120}$.", "00:01:00,000 --> 00:02:00,000"),
        "The video runs from 0 to 300.\nAnswer: 60 to 120",
        "60 to 120 seconds (frames 1800 to 3600), not from 0 to 10",
        *(
            '{"Start": 60, "END": "2 min"}',
            "{'start': 60, 'end': 120}",
            '[{"startTime": "1:00", "endTime": "2:00"}]',
        ),
        *('{"Time Range": "from 60s to 120s"}', '{"timestamp": "60 - 120", "description": "3 to 4 dogs"}'),
        *("<|begin_of_box|>[60, 120]<|end_of_box|>", "<answer>60 to 120", "60 to 120<|im_end|><|endoftext|>"),
    ],
)
def test_a_span_is_read_in_any_spelling(text):
    result = score({"spans": [[60, 120]]}, text)
    assert (result.reward, result.format_ok) == (1, True)


@pytest.mark.parametrize(
    "text",
    [
        "1 minute 30 seconds to 1 hour",
        "1m30s - 1h",
        "1 minute and 30 seconds to 60 minutes",
        "1分30秒到1小时",
    ],
)
def test_the_parts_of_a_time_add_up(text):
    assert score({"spans": [[90, 3600]]}, text).reward == 1


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2 to 3 minutes",
            "2 to 3 ms",
            "[2, 3] min",
            '{"start": "2 min", "end": "3 min"}',
            "It starts at 2.",
        ),
        *(
            "It ends at 2 and starts at 3.",
            '{"description": "2 to 3 people"}',
            '{"start_frame": 2, "end_frame": 3}',
        ),
        *(
            "2 to 3 or 4",
            "1 or 2 to 3",
            "It starts at 2 and ends at 3, or maybe at 4.",
            "It starts at 2 or 1 and ends at 3.",
            "frames 2 to 3",
            "It does not happen between 2 and 3 s.",
        ),
    ],
)
def test_what_is_not_the_span_is_not_paid(text):
    assert score({"spans": [[2, 3]]}, text).reward == 0


def test_a_true_span_may_start_a_little_before_its_video_but_not_lie_before_it():
    assert score({"spans": [[-0.2, 11.3]]}, "0 to 11.3").reward == 1
    assert "spans[0]" in SCORER.score(ENCODER.group({"spans": [[-2, -1]]})).error.message


@pytest.mark.parametrize("text", EMPTY_ANSWERS)
@pytest.mark.parametrize(
    "frame",
    [
        "{}",
        "<think>Hm.</think><answer>{}</answer>",
        "{}<|im_end|>\n<|endoftext|>",
        "Answer: {}",
        "\\boxed{{{}}}",
    ],
)
def test_spans_and_tracks_take_the_same_empty_answers_and_only_alone(text, frame):
    for nothing, something in (({"spans": []}, {"spans": [[1, 2]]}), ({**PICTURE, "objects": []}, PICTURE)):
        assert score(nothing, frame.format(text)).reward == 1
        assert score(something, frame.format(text), format_weight=0.5).reward == 0
        assert score(nothing, f"You might say {text} here, but I see it.").reward == 0


@pytest.mark.parametrize(
    "text",
    [
        *(
            "[120, 250, 480, 700]",
            "[[120, 250, 480, 700]]",
            "(120, 250, 480, 700)",
            "It is at [120.0,250,480,700].",
        ),
        *("(120,250),(480,700)", "<|box_start|>(120,250),(480,700)<|box_end|>", "[[120, 250], [480, 700]]"),
        *(
            '{"bbox": [120, 250, 480, 700]}',
            '[{"box": [120, 250, 480, 700]}]',
            "<answer>[120, 250, 480, 700]",
        ),
        "[{'Position': [120, 250, 480, 700], 'Confidence': 0.85, 'label': \"the dog's\", 'seen': True}]",
        "<answer><|begin_of_box|>[[120, 250, 480, 700]]<|end_of_box|></answer>",
        "```json\n<|begin_of_box|>[120, 250, 480, 700]<|end_of_box|>\n```",
        '[{"bbox_2d": [120, 250, 480, 700], "label": "<think>the left one</think>"}]',
        '<think>Hm.</think>[{"bbox_2d": [120, 250, 480, 700], "label": "<answer>the left one</answer>"}]',
        '[{"thinking": "Not [1, 2, 3, 4].", "bbox_2d": [1, 2, 3, 4]}, {"answer": "[120, 250, 480, 700]"}]',
        *(
            r"\boxed{[120, 250, 480, 700]}",
            "<answer>120,250,480,700</answer>",
            '{"bbox_2d": [[120, 250, 480, 700]]}',
        ),
        "The lamp is at [120, 250, 480, 700].\n**Answer:** [120, 250, 480, 700]",
        'I first thought of [1, 2, 3, 4]. <answer>[{"bbox_2d": [120, 250, 480, 700]}]',
    ],
)
def test_a_box_is_read_in_any_spelling(text):
    result = score(PICTURE, text)
    assert (result.reward, result.format_ok) == (1, True)


def test_bare_numbers_are_read_in_each_of_the_models_formats_and_in_its_order():
    points = make_row("ref", [LEFT_HALF])
    assert score(PICTURE, "[250, 120, 700, 480]", answer_format="gemini").reward == 1
    assert score(PICTURE, str(BOX), answer_format="boxes").reward == 1
    assert [score(points, str(LEFT), answer_format=name).reward for name in ("qwen", "molmo", "gemini")] == [
        1,
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("text", "reward"),
    [
        ("[120, 250, 480]", 0),
        ("[120, 250, 480, 700, 1]", 0),
        (f"[{BOX}, [1, 2, 3]]", 2 / 3),
        (f"{BOX} or {OTHER}", 2 / 3),
        (f"<answer>{OTHER}</answer> or <answer>{BOX}</answer>", 2 / 3),
        (f"It is not at {BOX}.", 0),
        ("(120,250),(480,700) (600,50),(900,200)", 2 / 3),
        (f'[{{"bbox_2d": {BOX}, "label": ', 0),
        (f"[{BOX}, [600, 50", 0),
    ],
)
def test_bare_numbers_are_no_way_round_a_penalty(text, reward):
    assert score(PICTURE, text).reward == pytest.approx(reward)


def test_a_bare_box_has_no_time():
    assert score(VIDEO, str(BOX)).reason_detail == "entry 1: it has no time, and the row has several frames"


@pytest.mark.parametrize(
    ("row", "text", "reward"),
    [
        (VIDEO, block((1, BOX, "duck")) + block((2, BOX, "the duck")), 1),
        (VIDEO, block((1, OTHER, "duck"), (2, BOX, "duck")) + block((1, BOX, "duck")), 1),
        (VIDEO, block((1, BOX, "duck"), (2, BOX, "duck")) + block((1, OTHER, "duck")), 0.5),
        (
            VIDEO,
            block((1, BOX, "duck"), (2, BOX, "duck")) + "At 3 s:" + block() + "```python\nprint(1)\n```",
            1,
        ),
        (VIDEO, block((1, BOX, "duck"), (2, BOX, "duck")) + '```json\n[{"time": 1, "bbox_2d": [1,\n```', 0),
        (VIDEO, '```json\n[{"bbox_2d": [X1, Y1, X2, Y2]}]\n```' + block((1, BOX, ""), (2, BOX, "")), 1),
        (
            PAIR,
            block((1, BOX, "Red  car"), (1, OTHER, "van")) + block((2, OTHER, "VAN"), (2, BOX, "red car")),
            1,
        ),
        (PICTURE, block((1, BOX, "duck")) + "No, that is a decoy:" + block(), 0),
    ],
)
def test_fenced_blocks_add_up_and_the_later_replaces_the_earlier(row, text, reward):
    assert score(row, text).reward == reward


@pytest.mark.parametrize(
    ("extra", "options", "reward"),
    [
        ([(1, 0, OTHER)], {}, 1),
        ([(1, 0, [9, 9, 1, 1])], {}, 1),
        ([(1, 0, BOX)], {"reward_rule": "gym"}, 1),
        ([(1, 0, BOX)], {"reward_rule": "viou"}, 1),
        ([(1, 0, BOX), (1, 0, BOX)], {}, 2 / 3),
        ([(2, 0, BOX)], {}, 2 / 3),
        ([(1, 0, BOX)], {"parsing": "strict"}, 2 / 3),
        ([(1, 0, BOX)], {"original_rewards": True, "parsing": "lenient"}, 0.5),
        ([(1, 5, BOX)], {"reference_frame": 5}, 1),
        ([(1, 0, BOX)], {"reference_frame": 5}, 2 / 3),
        ([], {"reference_frame": 1}, 1),
        ([(1, -4, BOX)], {"frame_times": [{"frame": -4, "seconds": 0}, {"frame": 1, "seconds": 1}]}, 1),
    ],
)
def test_one_repeat_of_each_reference_is_free(extra, options, reward):
    answer = make_answer("box", *extra, (1, 1, BOX))
    assert score(make_row("box", [BOX]), answer, **options).reward == pytest.approx(reward)


def test_repeating_the_reference_alone_is_giving_up():
    assert score(make_row("box", [BOX]), make_answer("box", (1, 0, BOX)), format_weight=0.5).reward == 0
