import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import block, build, decode, holds, prompt, ring, run
from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.shapes import Shapes


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    root = made.davis(tmp_path_factory.mktemp("toy"))
    made.expressions(root / "meta_expressions.json", both=[1, 2], block=2)
    return root


@pytest.fixture(scope="module")
def rows(toy):
    rows = build("davis", toy, "--frames=2", "--stride=1", "--rows-per-video=60")
    rows += build("davis", toy)
    assert {row["task"] for row in rows} == {"pt", "box", "ref"}
    return rows


@given(st.integers(1, 6), st.integers(1, 6), st.data())
def test_bounds_and_inner_points_agree_with_the_bitmap(height, width, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, height * width), max_size=8)))
    runs = np.diff([0, *cuts, height * width])
    bitmap = (np.arange(len(runs)) % 2).repeat(runs).reshape(width, height).T
    shapes = Shapes(
        [Mask(height=2, width=2, runs=[1, 3]), Mask(height=height, width=width, runs=runs)], Limits()
    )
    if bitmap.any():
        ys, xs = bitmap.nonzero()
        assert shapes.bounds(1) == (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)
        assert holds(bitmap, shapes.inner_point(1))
    else:
        assert (shapes.bounds(1), shapes.inner_point(1)) == (None, None)


def test_points_are_integers_inside_their_masks(rows):
    for row in (row for row in rows if row["task"] != "box"):
        for name, item in zip(row["metadata"]["object_ids"], row["objects"], strict=True):
            pairs = [
                (decode(target["mask"]), target["xy"]) for target in item["targets"] if target["visible"]
            ]
            if row["task"] == "pt":
                shape = {"1": ring, "2": block}[name]
                pairs.append((shape(row["metadata"]["frame_numbers"][0]), item["reference_xy"]))
            assert pairs, "a ref row holds an object that it never shows"
            assert all(holds(bitmap, xy) and {*map(type, xy)} == {int} for bitmap, xy in pairs)


def obey(row):
    """Fills in the prompt's own forms."""
    text = prompt(row)
    seen, *hidden = re.findall(r'\{"(?:point|box|id)":N.*\}', text)
    entries = []
    for item in row["objects"]:
        for target in item["targets"]:
            place = target.get("xy") or target.get("bbox")
            for form in [seen] if place else hidden:
                form = form.replace(":N", f":{item['id']}").replace(":F", f":{target['frame']}")
                entries.append(re.sub(r"\[X.*\]", str(place), form))
    return "I looked. " + re.search("<answer>.*</answer>", text)[0].replace("ENTRIES", ",".join(entries))


@pytest.mark.parametrize("rule", ["gym", "idf1"])
def test_obeying_the_prompt_scores_one_and_echoing_it_nothing(rows, client, tmp_path, rule):
    file = made.write_json(tmp_path / "gt.json", made.sa_co())
    with_empty = [*rows, *build("youtube-vis", file, "--task=ref")]
    assert any(not row["objects"] for row in with_empty)
    groups = [({**row, "reward_rule": rule}, [obey(row), prompt(row)]) for row in with_empty]
    for obeyed, echoed in client.score_groups(groups):
        assert (obeyed.reward, obeyed.format_ok, echoed.reward) == (1, True, 0)


def test_the_prompt_shows_the_references_and_numbers_its_frames_as_the_targets_do(rows):
    for row in rows:
        captions = row["responses_create_params"]["input"][0]["content"][:-1:2]
        numbers = [int(re.findall(r"\d+", caption["text"])[-1]) for caption in captions]
        assert len(numbers) == len(made.pictures(row))
        for item in row["objects"]:
            assert numbers == [0] * (row["task"] != "ref") + [target["frame"] for target in item["targets"]]
            if reference := item.get("reference_xy") or item.get("reference_bbox"):
                assert made.prompt_gives(row, item["id"], *reference)


def test_the_seed_alone_decides_a_videos_rows(tmp_path):
    file = made.sa_v_json(tmp_path, steps=40)
    alone = build("sa-v", file, "--seed=3")
    made.sa_v_json(tmp_path, "sav_0")
    assert build("sa-v", tmp_path, "--seed=3")[-8:] == alone != build("sa-v", file, "--seed=4")


def test_options_set_frames_stride_objects_and_rows(toy):
    rows = build("davis", toy, "--task=box", "--frames=3", "--stride=2", "--objects=1", "--rows-per-video=5")
    shapes = [(np.diff(row["metadata"]["frame_numbers"]).tolist(), len(row["objects"])) for row in rows]
    assert shapes == [([2, 2], 1)] * 5


def test_a_two_frame_clip_gives_each_possible_row_once(tmp_path):
    rows = build("sa-v", made.sa_v_json(tmp_path, steps=2))
    assert sorted(row["task"] for row in rows) == ["box", "pt"]


def test_an_object_that_appears_late_in_a_short_video_gets_a_shorter_clip(tmp_path):
    rows = build("sa-v", made.sa_v_json(tmp_path, shapes=[block], steps=4), "--task=box")
    assert [row["metadata"]["frame_numbers"] for row in rows] == [[8, 12]]


def test_an_object_between_the_grid_lines_gives_boxes_but_no_points(tmp_path, client):
    speck = {"size": [4000, 4000], "counts": [4000 * 402 + 2, 1, 4000 * 3598 - 3]}
    file = made.write_json(
        tmp_path / "v.json", {"video_height": 4000, "video_width": 4000, "masklet": [[speck]] * 2}
    )
    [row] = build("sa-v", file)
    assert row["task"] == "box"
    assert client.score(row, [obey(row)])[0].reward == 1


def test_a_reference_point_avoids_the_objects_that_overlap_its_own(tmp_path):
    whole, middle = np.ones((2, made.HEIGHT, made.WIDTH), bool)
    middle[:8] = middle[-8:] = False
    file = made.sa_v_json(tmp_path, shapes=[lambda _: whole, lambda _: middle], steps=2)
    rows = build("sa-v", file, "--task=pt", "--objects=1")
    on_middle = {
        row["metadata"]["object_ids"][0]: holds(middle, row["objects"][0]["reference_xy"]) for row in rows
    }
    assert on_middle == {"manual/0": False, "manual/1": True}


def test_a_stride_longer_than_the_video_is_explained(toy):
    result = run("build", "davis", toy, "--task=pt", "--stride=10")
    assert (result.status, "too short for the stride" in result.err) == (2, True)
