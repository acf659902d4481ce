import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support import reference, strategies
from tests.support.native import FORMATS, can_express, native_answer
from tests.support.rows import LEFT, LEFT_HALF, RIGHT, RIGHT_HALF, make_row, rewards
from tests.support.scoring import ENCODER, SCORER, score
from trackscore import Box, Client, Track, TrackFrame
from trackscore_tools.rows import tracking_row

WIDE = [0, 0, 1000, 500]
ONE_BOX = make_row("ref_box", [WIDE], answer_format="qwen", reward_rule="idf1")
DUCKS = make_row("ref", [LEFT_HALF, LEFT_HALF], [RIGHT_HALF, RIGHT_HALF], answer_format="qwen")
BOX_JSON = '[{"bbox_2d": [0, 0, 1000, 500]}]'


def points(*items):
    """Each is (time, place) or (time, place, further keys)."""
    return json.dumps([{"time": time, "point_2d": place, **dict(*more)} for time, place, *more in items])


@settings(max_examples=200)
@given(
    strategies.cases(),
    st.sampled_from(FORMATS),
    st.sampled_from([(1000, 1000), (1, 1), (100, 100), (644, 476)]),
    st.sampled_from(["gym", "idf1", "viou"]),
    st.sampled_from([None, 0.5, 0.1]),
    st.sampled_from(["strict", "lenient", "salvage"]),
)
def test_the_same_entries_earn_the_same_in_every_format_and_scale(case, name, size, rule, gap, parsing):
    row, entries = case
    if name == "boxes" or rule == "viou":
        row["objects"] = row["objects"][:1]
    assume(can_express(name, row))
    written = [entry for entry in entries if entry[2]]
    has_references = row["task"] in ("pt", "box")
    if name == "boxes" or (has_references and len(row["objects"]) == 1):
        written = [(1, frame, place) for _, frame, place in written]
    if name == "boxes":
        written = list({entry[1]: entry for entry in written}.values())
    answered = {entry[:2] for entry in written}
    cells = [(track["id"], target["frame"]) for track in row["objects"] for target in track["targets"]]
    claims = written + [(*cell, None) for cell in cells if has_references and cell not in answered]

    seconds = (lambda frame: 3 + frame * gap) if gap else float
    times = gap and [{"frame": frame, "seconds": seconds(frame)} for frame in (1, 2, 3)]
    text = native_answer(
        name, row["task"], claims if name == "tracks" else written, size=size, seconds=seconds
    )
    options = {"answer_format": name, "answer_size": size, "frame_times": times, "parsing": parsing}
    result = score(row, text, reward_rule=rule, **options)
    assert result.format_ok
    assert result.reward == pytest.approx(getattr(reference, f"{rule}_reward")(row, claims), abs=1e-9)


@given(
    strategies.rows(),
    st.sampled_from(FORMATS),
    st.tuples(*[st.sampled_from([1, 0.3, 100, 476, 1000, 1932])] * 2),
    st.sampled_from([None, 0.5, 1 / 24]),
    st.booleans(),
)
def test_the_perfect_answer_that_any_format_writes_scores_1(row, name, size, gap, tags):
    row["objects"] = row["objects"][: 1 if name == "boxes" else None]
    assume(can_express(name, row))
    times = gap and [{"frame": frame, "seconds": frame * gap} for frame in (1, 2, 3)]
    row |= {"answer_format": name, "answer_size": size, "frame_times": times, "require_answer_tags": tags}
    result = score(row, tracking_row(row).perfect_answer(), reward_rule="idf1")
    assert (result.reward, result.format_ok) == (pytest.approx(1, abs=1e-9), True)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (BOX_JSON, None),
        (BOX_JSON[1:-1], None),
        (f"Sure: {BOX_JSON}. Anything else?", None),
        (f"A draft [1]:\n```json\n[]\n```\nBetter:\n```json\n{BOX_JSON}\n```\nand ```", None),
        (f"[] </think> {BOX_JSON}", None),
        (f"<answer>[]</answer> <ANSWER>```{BOX_JSON}```</ANSWER> []", None),
        (BOX_JSON.replace("}", ', "names": {"en": ["duck"]}, "visible": false}'), None),
        (BOX_JSON.replace("1000", '"1000.0"'), None),
        (f"<think>{BOX_JSON}", "cut_off"),
        ("It is at the top.", "no_answer"),
        (f"See [1]: {BOX_JSON}", "invalid_json"),
        (BOX_JSON[:-1], "invalid_json"),
        (BOX_JSON.replace('"', "'"), None),
        (BOX_JSON.replace("bbox_2d", "box_2d"), "invalid_entry"),
        (BOX_JSON.replace("1000", "1001"), "invalid_entry"),
        ("```\n7\n```", "no_tracks"),
    ],
)
def test_finding_the_answer(text, reason):
    result = score(ONE_BOX, text)
    assert (result.reason, result.reward) == (reason, reason is None)


def test_tags_are_needed_only_where_the_row_says_so():
    assert score(ONE_BOX, BOX_JSON, require_answer_tags=True).reason == "no_answer"
    assert score(ONE_BOX, f"<answer>{BOX_JSON}</answer>", require_answer_tags=True).reward == 1


@pytest.mark.parametrize("name", FORMATS[1:])
@pytest.mark.parametrize(
    ("text", "reward"),
    [
        ("[]", 1),
        (" **[ ]**.", 1),
        ('{"boxes": {}}', 1),
        ("There are none.", 1),
        ("<answer>No tracks available</answer>", 1),
        ("I looked [twice]:\n```json\n[]\n```", 1),
        ("", 0),
        ("It could be [] or not", 0),
        ("There are none left of the tree.", 0),
        ('Perhaps {"boxes": {}}, perhaps not', 0),
        ('<tracks coords="">none</tracks>', 0),
        ("<think>[]", 0),
    ],
)
def test_nothing_there_counts_only_as_the_whole_answer(name, text, reward):
    row = make_row("ref" if name == "molmo" else "ref_box", answer_format=name)
    for parsing in ("strict", "salvage"):
        result = score(row, text, parsing=parsing)
        assert (result.reward, result.format_ok) == (reward, bool(reward))


@pytest.mark.parametrize(
    ("seconds", "time", "frame"),
    [
        ([], 1.49, 1),
        ([], 1.5, 2),
        ([], "2.0s", 2),
        ([], 1e300, None),
        ([92, 93], "01:32.4", 1),
        ([0.1, 0.2], 0.15, 1),
        ([0.1, 0.2], 0.25, 2),
        ([0.1, 0.2], 0.251, None),
        ([0, 10, 11], 0.6, None),
        ([10, 0], 4, 2),
        ([7], 7.5, 1),
        ([7], 7.6, None),
    ],
)
def test_a_time_goes_to_the_nearest_frame_within_reach(seconds, time, frame):
    times = [{"frame": number, "seconds": at} for number, at in enumerate(seconds, 1)]
    row = make_row("pt", [LEFT_HALF] * (len(seconds) or 2), answer_format="qwen", frame_times=times)
    result = score(row, points((time, LEFT)), details=True)
    hit = [item.frame for item in result.object_scores[0].frame_scores if item.score]
    assert (hit, result.extra_entry_count, result.format_ok) == (
        [frame] if frame else [],
        frame is None,
        True,
    )


def test_each_distinct_stray_time_is_a_frame_of_its_own_and_a_frame_beats_a_time():
    row = make_row("pt", [LEFT_HALF], answer_format="qwen", frame_times=[{"frame": 1, "seconds": 0}])
    text = points((9, LEFT, {"frame": 1}), (5, LEFT), (5, LEFT), (5.1, LEFT))
    assert score(row, text, reward_rule="viou").reward == 1 / 3


@pytest.mark.parametrize("when", [{}, {"time": "soon"}, {"time": True}, {"time": [1, 2]}, {"frame": 1.5}])
def test_an_entry_without_a_usable_time_is_invalid_among_several_frames(when):
    assert score(DUCKS, json.dumps([{"point_2d": LEFT, **when}])).invalid_entry_count == 1


@pytest.mark.parametrize(
    ("identities", "reward"),
    [
        ([{}] * 4, 1),
        ([{"label": "duck"}] * 4, 1),
        ([{"id": 1}, {"label": "b"}, {"id": "1", "label": "b"}, {"label": "b"}], 1),
        ([{"id": 1.0}, {"label": ["b"]}, {"label": 1}, {"label": ["b"]}], 1),
        ([{"label": "a"}, {"label": "b"}, {"label": "b"}, {"label": "a"}], 1 / 2),
        # One track, which has four entries, and earns half of each of its two frames.
        ([{"id": 1}] * 4, 2 * 1 / (4 + 4)),
    ],
)
def test_identities_make_tracks(identities, reward):
    cells = [(1, LEFT), (1, RIGHT), (2, LEFT), (2, RIGHT)]
    text = points(*((*cell, identity) for cell, identity in zip(cells, identities, strict=True)))
    assert score(DUCKS, text).reward == pytest.approx(reward)


@pytest.mark.parametrize(
    ("identity", "is_second"),
    [
        ({"id": 2}, True),
        ({"label": "1st of all, object-2"}, True),
        ({"label": "duck"}, False),
        ({"id": 3}, False),
    ],
)
def test_among_given_objects_the_last_integer_names_one(identity, is_second):
    text = points((1, RIGHT, identity))
    two = score(make_row("pt", [LEFT_HALF], [RIGHT_HALF]), text, answer_format="qwen")
    assert (two.reward, two.extra_entry_count) == ((2 / 3, 0) if is_second else (0, 1))
    assert score(make_row("pt", [RIGHT_HALF]), text, answer_format="qwen").reward == 1


def test_silence_claims_absence_but_garbage_does_not():
    row = make_row("pt", [LEFT_HALF, None], [None], answer_format="qwen", reward_rule="gym")
    assert score(row, points((1, LEFT, {"id": 1}))).reward == 1
    assert [score(row, text).reward for text in ("[]", "[1]", '{"a": 1}')] == [3 / 4, 0, 0]


@pytest.mark.parametrize(
    ("text", "invalid"),
    [
        ('<tracks coords="1.0 1 250 500 2 750 500;2.0 1 250 095 2 750 500">ducks</tracks>', 0),
        ('Counting <points alt="a" coords="1 0 250 5 1 750 5\t2 0 250 5 1 750 5"/> gives [2].', 0),
        ('<tracks coords="1.0 1.0 250.5 5 2.0 750 5; 2.0 1 250 5 2 750 5;">ducks</tracks>', 0),
        ('<tracks coords="1 1 250 5:2 1 250 5">a</tracks><tracks coords="1 2 750 5,2 2 750 5">b</tracks>', 0),
        ('<tracks coords="1 1 250 5 2 750 5 3 1;2 1 250 5 2 750 5 4 x 5 5 1e999 5;y 1 1 1">a</tracks>', 4),
    ],
)
def test_molmos_tag_as_its_checkpoints_and_imitators_write_it(text, invalid):
    result = score(DUCKS, text, answer_format="molmo", parsing="lenient")
    assert (result.invalid_entry_count, result.reward) == (invalid, 8 / (8 + invalid))


@pytest.mark.parametrize(
    ("tag", "coords", "reward"),
    [
        ("points", "2 1 250 5 2 750 5;3 3 250 5 4 750 5", 1),
        ("points", "0.5 1 250 5 2 750 5;1.0 3 250 5 4 750 5", 1),
        ("tracks", "2 1 250 5 2 750 5;3 1 250 5 2 750 5", 1),
        ("tracks", "1 1 250 5 2 750 5", 2 / 3),
        ("points", "2.0 1 250 5 2 750 5;3.0 3 250 5 4 750 5", 0),
        ("points", "2 1 250 5 2 750 5;3 2 250 5 1 750 5", 1 / 2),
    ],
)
@pytest.mark.parametrize("first", [0, 1], ids=["with the reference's time", "without"])
def test_molmo_numbers_separate_pictures_from_1_and_counts_its_points(tag, coords, reward, first):
    times = [{"frame": frame, "seconds": frame / 2} for frame in range(first, 3)]
    row = make_row("pt", [LEFT_HALF] * 2, [RIGHT_HALF] * 2, answer_format="molmo", frame_times=times)
    result = score(row, f'<{tag} coords="{coords}">ducks</{tag}>', reward_rule="idf1", parsing="lenient")
    assert result.reward == pytest.approx(reward)


def test_molmos_ids_have_64_bits_as_every_other_formats_do():
    points = "".join(f" {number * (2**61 - 1)} 250 5" for number in range(1, 11))
    result = score(
        DUCKS, f'<tracks coords="1.0{points}">a</tracks>', answer_format="molmo", parsing="lenient"
    )
    assert result.invalid_entry_count == 7


def test_boxes_are_keyed_by_seconds_and_a_pictures_box_needs_no_key():
    row = make_row("ref_box", [WIDE, WIDE], answer_format="boxes", reward_rule="viou", parsing="lenient")
    assert score(row, json.dumps({"time": [7, 9], "boxes": {"1": WIDE, "2.0": WIDE}})).reward == 1
    assert score(row, json.dumps({"boxes": {"1s": WIDE, "later": WIDE, "2": [1]}})).reward == 1 / (2 + 2)
    assert score(row, json.dumps({"boxes": WIDE})).reason == "invalid_entry"
    assert score(ONE_BOX, json.dumps({"boxes": WIDE}), answer_format="boxes").reward == 1


def test_answer_size_scales_text_and_never_structured_predictions():
    row = {**ONE_BOX, "answer_size": [0.1, 476]}
    assert score(row, '{"bbox_2d": [0, 0, 0.1, 238]}').reward == 1
    assert score(row, BOX_JSON).reason_detail == "entry 1: bbox_2d is not 4 numbers within 0.1 x 476"
    assert score(row, [Track(frames=[TrackFrame(frame=1, box=Box(x2=1000, y2=500))])]).reward == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"answer_format": "molmo"}, "molmo cannot give the box that task ref_box asks for"),
        ({**DUCKS, "answer_format": "boxes"}, "boxes cannot give the point"),
        ({**make_row("box", [WIDE], [WIDE]), "answer_format": "boxes"}, "boxes is for one object"),
        ({**DUCKS, "reward_rule": "viou"}, "viou is for one object, and the row has 2"),
        ({"answer_format": "llava"}, "answer_format must be one of tracks, qwen"),
        ({"answer_size": [0, 5]}, "answer_size [0, 5] is not"),
        ({"answer_size": [float("inf"), 5]}, "answer_size [inf, 5] is not"),
        ({"answer_size": "644x476"}, "answer_size must be a list of 2"),
        ({"frame_times": [{"frame": 2, "seconds": 0}]}, "no time for frame 1"),
        ({"frame_times": [{"frame": 1, "seconds": 0}] * 2}, "the frame repeats"),
        ({"frame_times": [{"frame": n, "seconds": 0} for n in (1, 2)]}, "the time 0 repeats"),
        ({"frame_times": [{"frame": 1, "seconds": float("nan")}]}, "not finite"),
        ({"frame_times": [{"frame": 1}]}, "frame_times[0]: seconds is missing"),
        ({"format_weight": 1.5}, "format_weight 1.5 is not within 0 to 1"),
    ],
)
def test_a_row_that_cannot_be_answered_is_invalid(change, message):
    group = ENCODER.group(ONE_BOX | change)
    assert message in SCORER.score(group).error.message


def test_a_default_gives_way_to_the_row_and_the_servers_to_the_clients(tmp_path):
    config = tmp_path / "server.toml"
    config.write_text(
        'format_weight = 0.5\n[tracks]\nanswer_format = "gemini"\nanswer_size = [1, 1]\n'
        "require_answer_tags = true"
    )
    row = make_row("ref_box", [WIDE])
    texts = ['<answer>{"box_2d": [0, 0, 0.25, 1]}</answer>', '{"box_2d": [0, 0, 0.5, 1]}', BOX_JSON]
    options = {"answer_format": "qwen", "answer_size": (1000, 1000), "require_answer_tags": False}
    with Client.local(config=config) as plain, Client(plain.target, format_weight=0, **options) as other:
        assert rewards(plain.score(row, texts)) == [0.75, 0, 0]
        assert rewards(other.score(row, texts)) == [0, 0, 1]
        assert rewards(other.score({**row, "answer_format": "gemini", "answer_size": [1, 1]}, texts)) == [
            0.5,
            1,
            0,
        ]


@pytest.mark.parametrize(
    "option", [{"answer_format": "llava"}, {"answer_size": (0, 1)}, {"format_weight": 2}]
)
def test_a_wrong_default_is_refused_at_once(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        Client("127.0.0.1:1", **option)
