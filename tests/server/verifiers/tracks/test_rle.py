import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco

from tests.support.rows import make_row
from tests.support.scoring import check_any_counts, reward
from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks import rle


@st.composite
def pictures(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    height, width = draw(st.integers(1, 90)), draw(st.integers(1, 90))
    flips = rng.random(height * width) < draw(st.sampled_from([0, 0.0005, 0.02, 0.5]))
    pixels = (flips.cumsum() + draw(st.booleans())) % 2
    return pixels.astype(np.uint8).reshape((height, width), order="F")


def as_mask(picture, compressed):
    height, width = picture.shape
    if compressed:
        return Mask(height=height, width=width, counts=coco.encode(picture)["counts"].decode())
    edges = np.flatnonzero(np.diff(picture.ravel("F"), prepend=0))
    return Mask(height=height, width=width, runs=np.diff([0, *edges, picture.size]).tolist())


@settings(max_examples=150)
@given(
    st.lists(st.tuples(pictures(), st.booleans()), min_size=1, max_size=5), st.sampled_from([0, 100, 1 << 18])
)
def test_every_pixel_of_what_pycocotools_encodes_is_read_back(items, batch_characters):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rle, "_BATCH_CHARACTERS", batch_characters)
        masks = rle.Masks([as_mask(*item) for item in items], Limits())
    for index, (picture, _) in enumerate(items):
        rows, columns = np.indices(picture.shape).reshape(2, -1)
        x, y = (columns + 0.5) / picture.shape[1] * 1000, (rows + 0.5) / picture.shape[0] * 1000
        assert (masks.contain(np.full(picture.size, index), x, y) == picture.ravel()).all()


@settings(max_examples=200)
@given(st.text("0123456:?@AOPQ_`aop/é", max_size=8), st.integers(1, 4), st.integers(1, 4))
def test_counts_are_accepted_exactly_when_they_cover_the_picture(counts, height, width):
    check_any_counts(counts, height, width)


@pytest.mark.parametrize(
    "counts", ["o" * 11 + "?", "o" * 12 + "0", "P" * 11 + "@", "4" + "P" * 11 + "0", "P", "04o"]
)
def test_numbers_at_the_edge_of_64_bits_do_not_wrap_round(counts):
    check_any_counts(counts, 2, 2)


def test_the_far_edge_of_the_grid_is_the_last_pixel():
    row = make_row("pt", [{"size": [4320, 7680], "counts": [4320 * 7680 - 1, 1]}])
    assert [reward(row, [(1, 1, place)]) for place in ([1000, 1000], [999.9, 999.9], [999.8, 1000])] == [
        1,
        1,
        0,
    ]
