"""The `mask` task, and J and F on runs against the same on bitmaps."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.ndimage import gaussian_filter

from benchmarks.dense import j_and_f
from tests.support.rows import LEFT_HALF, RIGHT_HALF, make_row
from tests.support.scoring import ENCODER, PARSINGS, SCORER, check_parsings, score
from tests.tools.datasets.sources import rle
from trackscore.v1.tracks_pb2 import Mask, Track, TrackFrame
from trackscore_server.metrics.masks import MaskPairs
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.rle import Masks

ALL, EMPTY = ({"size": [10, 10], "counts": counts} for counts in ([0, 100], [100]))
ROW = make_row("mask", [LEFT_HALF, LEFT_HALF, None], [RIGHT_HALF])


def answer(*entries):
    tracks = [{"id": id_, "frame": frame, "mask": mask} for id_, frame, mask in entries]
    return f"<answer>{json.dumps({'tracks': tracks})}</answer>"


RIGHT = [(1, 1, LEFT_HALF), (1, 2, LEFT_HALF), (2, 1, RIGHT_HALF)]


@pytest.mark.parametrize(
    ("entries", "reward"),
    [
        (RIGHT, 1),
        ([*RIGHT, (1, 3, EMPTY)], 1),
        ([*RIGHT, (1, 3, LEFT_HALF)], 6 / 7),
        ([*RIGHT[:2], (2, 1, ALL)], 2.5 / 3),
        ([(2, 1, LEFT_HALF), (1, 1, RIGHT_HALF)], 0),
        ([*RIGHT, (2, 1, LEFT_HALF)], 2 * 2.5 / 7),
        ([], 0),
    ],
)
def test_a_mask_earns_its_iou_under_the_rules_that_boxes_have(entries, reward):
    result = score(ROW, answer(*entries))
    assert (result.reward, result.format_ok) == (pytest.approx(reward), True)


@pytest.mark.parametrize(
    ("mask", "fault"),
    [
        ({"size": [5, 20], "counts": [0, 100]}, "the mask is 20 x 5, and must be 10 x 10"),
        ({"size": [10, 10], "counts": [0, 99]}, "mask counts sum to 99"),
        ({"size": [10, 10], "counts": "\u00e9"}, "mask counts hold a character"),
        ([1, 2, 3, 4], "mask (COCO RLE) must be"),
        (None, "mask is missing"),
    ],
)
def test_a_bad_mask_is_one_invalid_entry(mask, fault):
    result = score(ROW, answer(*RIGHT[:2], (2, 1, mask)))
    assert (result.reward, result.invalid_entry_count) == (pytest.approx(4 / 6), 1)
    assert result.reason_detail.startswith(f"entry 3: {fault}")


def test_structured_masks_earn_what_their_text_does(client):
    frames = [
        TrackFrame(frame=1, mask=Mask(height=10, width=10, runs=[0, 100])),
        TrackFrame(frame=3, hidden=True),
    ]
    results = client.score(ROW, [[Track(id=1, frames=frames)], answer((1, 1, ALL))], details=True)
    assert [(r.reward, r.object_scores[0].frame_scores[0].iou) for r in results] == [(2 * 0.5 / 4, 0.5)] * 2


def test_the_true_masks_must_have_one_size():
    row = make_row("mask", [LEFT_HALF, {"size": [5, 20], "counts": [100]}])
    assert "the row has 20 x 5 and 10 x 10" in SCORER.score(ENCODER.group(row)).error.message


@given(
    st.lists(st.integers() | st.floats() | st.sampled_from([0, 10, 50]), max_size=3),
    st.text(max_size=6) | st.lists(st.integers() | st.sampled_from([0, 50]), max_size=3),
    st.sampled_from([ROW, make_row("mask"), make_row("mask", [None], reward_rule="viou")]),
)
def test_any_mask_gets_a_reward(size, counts, row):
    text = answer(
        (1, 1, {"size": size, "counts": counts}), (1, 2, {"size": [10, 10], "counts": counts}), RIGHT[0]
    )
    check_parsings([score(row, text, parsing=parsing, details=True) for parsing in PARSINGS])


def check_against_bitmaps(true, said):
    every, (height, width) = np.arange(len(true)), true[0].shape
    sides = [
        Masks([Mask(height=height, width=width, counts=rle(bitmap)["counts"]) for bitmap in side], Limits())
        for side in (true, said)
    ]
    pairs = MaskPairs(sides[0].runs, every, sides[1].runs, every, (height, width))
    assert np.column_stack([pairs.j(), pairs.f()]) == pytest.approx(np.array([*map(j_and_f, true, said)]))
    for bitmap, box in zip(true, sides[0].pixel_boxes.T.tolist(), strict=True):
        ys, xs = bitmap.nonzero()
        assert box == ([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1] if len(xs) else [0] * 4)


@given(arrays(bool, st.tuples(st.just(2), st.integers(1, 3), st.integers(1, 7), st.integers(1, 7))))
def test_j_and_f_are_those_of_the_bitmaps_at_every_edge_of_the_picture(masks):
    check_against_bitmaps(*masks)


@pytest.mark.parametrize("size", [(300, 500), (900, 40)])
def test_j_and_f_are_those_of_the_bitmaps_where_the_tolerance_is_many_pixels(size):
    fields = gaussian_filter(np.random.default_rng(0).normal(size=(5, *size)), (0, 12, 12))
    check_against_bitmaps(fields[:4] > 0, fields[:4] + fields[4] / 2 > 0)


def test_runs_of_no_length_make_no_boundary():
    plain, split = (
        Masks([Mask(height=10, width=10, runs=runs)], Limits())
        for runs in ([0, 50, 50], [0, 23, 0, 27, 9, 0, 41])
    )
    pairs = MaskPairs(plain.runs, np.array([0]), split.runs, np.array([0]), (10, 10))
    assert (pairs.j().tolist(), pairs.f().tolist(), split.pixel_boxes.T.tolist()) == (
        [1],
        [1],
        [[0, 0, 5, 10]],
    )
