import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trackscore_server.verifiers.tracks.details import canonical_json

TEXTS = st.text(st.characters(max_codepoint=127), max_size=4) | st.text(st.characters(codec=None), max_size=2)
NUMBERS = (
    st.integers() | st.integers(-(10**30), 10**30) | st.floats() | st.floats(0, 1000) | st.floats(0, 1e-3)
)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=4,
)


def by_python(text):
    return json.dumps(json.loads(text), sort_keys=True, separators=(",", ":"))


@settings(max_examples=200)
@given(VALUES)
def test_any_value_is_spelt_as_python_spells_it(value):
    text = json.dumps(value, indent=1)
    assert canonical_json(text) == by_python(text)


@pytest.mark.parametrize(
    "text",
    [
        *("-0", "-0.0", "1E2", "1e15", "1e16", "1e999", "1e-999", "0.0001", "0.00009", "9" * 400, "NaN"),
        *('"\\u007f"', '"\\/"', '"\\b\\u001f"', '"\\ud800"', '"\u00e9"', '{"a": 1, "B": 2, "a": 3}'),
    ],
)
def test_the_edges_are_spelt_as_python_spells_them(text):
    assert canonical_json(text) == by_python(text)
