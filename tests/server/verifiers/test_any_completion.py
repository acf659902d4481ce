"""Whatever a policy writes gets a reward, in every format and in time linear in its length."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzz.targets import NATIVE_CASES, NATIVE_WORDS
from tests.support.scoring import check_any_native_text, check_any_spans

texts = st.lists(st.sampled_from(NATIVE_WORDS) | st.text(max_size=3), max_size=30).map("".join)
# Each makes some search start again and again, or run far before it fails.
LOOPS = [
    *(
        '{"',
        '{"a":',
        '{"a":[',
        '{"time":1,',
        '{\\"',
        '{"{"',
        '["',
        "[",
        "[[1,",
        "{ ",
        '"',
        "\\",
        "1",
        "1:",
        "1 ",
        " ",
    ),
    *("1 to ", "1.", "-", "(1, ", "```", "<answer>", "<tracks ", '<tracks coords="', '"1":', '"boxes"', "*"),
]


@given(texts, st.sampled_from(NATIVE_CASES))
def test_any_text_in_any_format(text, case):
    check_any_native_text(text, *case)


@given(texts)
def test_any_text_for_spans(text):
    check_any_spans(text)


@pytest.mark.timeout(60)
@pytest.mark.parametrize("loop", LOOPS)
def test_a_long_loop_is_scored(loop):
    """A quadratic search would need billions of steps for each of these texts, and run into the timeout."""
    for start in ("", '{"boxes": {"1": [1'):
        text = start + loop * (100_000 // len(loop))
        for case in dict(NATIVE_CASES).items():
            check_any_native_text(text, *case)
        check_any_spans(text)
