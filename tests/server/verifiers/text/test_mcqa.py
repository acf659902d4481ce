"""NeMo Gym's original grading modes, and what a row must have under any rewards."""

import re
import unicodedata
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.scoring import ENCODER, SCORER, original_score
from tests.support.servers import Server
from trackscore import Client, InvalidRowError
from trackscore_server.verifiers.mcqa.question import nfkc

STRICT, BOXED = "strict_single_letter_boxed", "lenient_boxed"
COLON, MARKDOWN = "lenient_answer_colon", "lenient_answer_colon_md"
ROW = {"verifier": "mcqa", "options": [{"A": "a kite"}, {"B": "Fog"}, {"C": "rain"}], "expected_answer": "B"}


def letter(text, mode=STRICT, **template):
    result = original_score(ROW, text, grading_mode=mode, template_metadata=template)
    assert result.reward == (result.extracted_answer == "B")
    assert result.format_ok == (result.extracted_answer is not None)
    assert result.reason == (None if result.format_ok else "no_answer")
    return result.extracted_answer


@pytest.mark.parametrize(
    ("mode", "text", "expected"),
    [
        (STRICT, r"\boxed{A}, no, \boxed{ \text{(B)} }", "B"),
        (STRICT, r"\boxed{C) rain}", "C"),
        (STRICT, r"\boxed{B} \boxed{B", None),
        (STRICT, r"\boxed{b}", None),
        (STRICT, r"\boxed{D}", None),
        (STRICT, r"\boxed{fog}", None),
        (BOXED, r"\boxed{thick  fog}", "B"),
        (BOXED, r"\boxed{fog and rain}", None),
        (COLON, "Answer:\n b \nAnswer: C", "B"),
        (COLON, r"my answer : \text{FOG}", "B"),
        (COLON, "Answer: **B**", None),
        (MARKDOWN, "Answer: C\n**Answer:** `b`.", "B"),
        (MARKDOWN, "Answer: C\nAnswer: A or B", "C"),
        (MARKDOWN, "Answer: it has to be B, surely", "B"),
        (MARKDOWN, "Answer: \u0628", "B"),
        (MARKDOWN, r"\boxed{B}", None),
    ],
)
def test_each_mode_finds_its_letter(mode, text, expected):
    assert letter(text, mode) == expected


@pytest.mark.parametrize(
    ("prefix", "text", "expected"),
    [
        ("Choice:", "Answer: A\nchoice:\n\nB", "B"),
        ("Choice:", r"\boxed{B}", "B"),
        ("pick", "pick A, or pick none", "A"),
        ("pick", "pickA or B", None),
        ("pick", "pick A/C, then pick B", "B"),
        ("pick", "pick \u0628 \u0628 \u0628 pick c pick ?", "C"),
        ("**Answer: A,", "**Answer: A, well, B", "B"),
    ],
)
def test_an_answer_prefix_is_a_further_marker(prefix, text, expected):
    assert letter(text, MARKDOWN, answer_prefix=prefix) == expected


def read_payload(payload):
    """The rule for one payload, as the docs put it."""
    payload = payload.replace("\u0628", " B").strip().strip(" \t\r\n`*_.,;:")
    named = list(re.finditer("(?<![A-Za-z])[A-Ca-c](?![A-Za-z])", payload))
    for one, other in pairwise(named):
        gap = payload[one.end() : other.start()]
        joined = gap.strip() in ("", *"/|&,;") or re.fullmatch(r"\s+(or|and)\s+", gap)
        if joined and one[0].upper() != other[0].upper():
            return None
    if len(payload) == 1 or re.match("[A-Za-z]($|[^A-Za-z0-9])", payload):
        choice = payload[0].upper()
    else:
        choice = [None, *re.findall(r"\b[A-Z]\b", payload)][-1]
    return choice if choice in ("A", "B", "C") else None


@settings(max_examples=200)
@given(
    st.sampled_from(["is", "*", "a"]),
    st.lists(st.sampled_from(["is", "is", " or ", *"ABZab1 *,/\n\x0b\u0628"]), max_size=14).map("".join),
)
def test_payloads_that_share_a_line_are_read_as_each_would_be_alone(prefix, text):
    ends = [found.end() for found in re.finditer(re.escape(prefix), text, re.IGNORECASE)]
    choices = [read_payload(text[end:].lstrip().partition("\n")[0]) for end in ends]
    assert letter(text, MARKDOWN, answer_prefix=prefix) == [None, *filter(None, choices)][-1]


MARKS = "e\u0301\u0316\u0345\u0f73\uff9e\u304b\u1100\u1161\u01d5\ufdfa"


@given(st.lists(st.tuples(st.text(MARKS, max_size=3), st.integers(1, 90)), max_size=4))
def test_long_runs_of_marks_normalise_as_in_python(runs):
    text = "".join(unit * count for unit, count in runs)
    assert nfkc(text) == unicodedata.normalize("NFKC", text)


@pytest.mark.parametrize(
    ("regex", "text", "expected"),
    [
        (r"pick (\w)", "pick a, PICK b", "B"),
        (r"pick (\w)", r"pick z \boxed{B}", "Z"),
        (r"pick (\w+)", "pick fog", "B"),
        (r"pick (\w+)", r"pick b, pick neither \boxed{C}", "C"),
        (r"(?<=<)\w", "<b>", "B"),
        (["[", "a{99999999999999999999}", r"x(\d)", r"y(\w)", r"z(\w)"], "x1 yb za", "B"),
    ],
)
def test_output_regex_goes_before_the_mode(regex, text, expected):
    assert letter(text, output_regex=regex) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"expected_answer": " "}, "missing or blank"),
        ({"expected_answer": "mist"}, "must be one letter, not 'mist'"),
        ({"expected_answer": "D"}, r"'D' is not among the options \(A, B, C\)"),
        ({"expected_answer": "D", "template_metadata": {"output_regex": "["}}, "not among the options"),
        ({"template_metadata": {"output_regex": ["(.)", "(a)(b)"]}}, r"'\(a\)\(b\)' has 2 groups"),
        ({"template_metadata": {"answer_prefix": "x" * 257}}, "answer_prefix is longer than 256"),
    ],
)
@pytest.mark.parametrize("completions", [[], ["B"]])
def test_a_broken_row_is_invalid_whatever_its_completions(client, change, message, completions):
    with pytest.raises(InvalidRowError, match=message):
        client.score({**ROW, **change}, completions)


def test_a_mode_from_a_later_schema_is_an_invalid_row():
    group = ENCODER.group(ROW, [r"\boxed{B}"])
    group.mcqa.grading_mode = 99
    assert "grading_mode 99" in SCORER.score(group).error.message


def test_the_configured_mode_overrides_the_rows(tmp_path):
    (tmp_path / "server.toml").write_text(f'[mcqa]\ngrading_mode = "{COLON}"')
    with Client.local(config=tmp_path / "server.toml") as client:
        scores = client.score({**ROW, "grading_mode": BOXED}, ["Answer: B", r"\boxed{B}"])
    assert [item.reward for item in scores] == [1, 0]


def test_a_completion_on_which_a_pattern_runs_away_scores_0_and_its_group_is_scored():
    row = {**ROW, "template_metadata": {"output_regex": [r"\[\[(.+?)\]\]", r"pick (\w)"]}}
    looping = "[" * 100_000 + r" pick B \boxed{B}"
    with Server("--set=mcqa.regex_timeout_seconds=0.2") as server, Client(server.target) as client:
        workers = server.workers()
        scores = client.score(row, ["[[B]]", looping, "[[A]]", "pick B", looping, r"\boxed{B}"])
        assert server.workers() == workers
    assert [item.reward for item in scores] == [1, 0, 0, 1, 0, 1]
    assert [item.reason for item in scores] == [None, "timeout", None, None, "timeout", None]
    assert scores[1].reason_detail == r"output_regex '\[\[(.+?)\]\]' took over 0.2 s of CPU time"


def test_a_pattern_that_takes_too_long_to_compile_is_the_rows_fault():
    row = {**ROW, "template_metadata": {"output_regex": "[\u0100-\uffff]" * 20_000}}
    with Server("--set=mcqa.regex_timeout_seconds=0.1") as server, Client(server.target) as client:
        for completions in ([], ["B"]):
            with pytest.raises(InvalidRowError, match="cannot be compiled: out of time"):
                client.score(row, completions)
