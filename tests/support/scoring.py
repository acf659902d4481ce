"""The scorer in process, for tests that try many cases."""

import pytest

from tests.support import reference
from tests.support.rows import LEFT_HALF, RIGHT_HALF, make_answer, make_row
from trackscore._rows import Encoder
from trackscore._score import read_score
from trackscore_server.scoring.scorer import Scorer

PARSINGS = ("strict", "lenient", "salvage")
SCORER, ENCODER = Scorer(), Encoder()
PROBE_ROWS = {
    "pt": make_row("pt", [LEFT_HALF, None], [RIGHT_HALF]),
    "box": make_row("box", [[0, 0, 500, 500], None], [[7, 7, 7, 7]]),
    "ref": make_row("ref", [LEFT_HALF, None], [RIGHT_HALF]),
    "ref_box": make_row("ref_box", [[0, 0, 500, 500], None]),
}


def score(row, completion, *, details=False, **options):
    result = SCORER.score(ENCODER.group({**row, **options}, [completion], details=details))
    assert not result.HasField("error"), result.error
    return read_score(result.scores[0], details=details)


def original_score(row, completion, **options):
    """As under `original = true`."""
    return score(row, completion, original_rewards=True, **options)


def reward(row, entries, **options):
    return score(row, make_answer(row["task"], *entries), **options).reward


def check_any_text(text, task):
    """Every rule gives the text a reward, and the original one agrees with the reference."""
    row = PROBE_ROWS[task]
    assert 0 <= score(row, text, reward_rule="idf1", parsing="lenient", require_answer_tags=False).reward <= 1
    result = original_score(row, text, details=True)
    parsed = None if "deeper" in (result.reason_detail or "") else reference.parse_strictly(text, task)
    entries, invalid = parsed or ([], 0)
    assert (result.format_ok, result.invalid_entry_count) == (parsed is not None and not invalid, invalid)
    assert result.reward == pytest.approx(
        reference.gym_reward(row, entries) if result.format_ok else 0, abs=1e-9
    )


def check_any_native_text(text, answer_format, task):
    """Each parsing gives the text a reward, and `salvage` reads whatever `lenient` does."""
    row = {**PROBE_ROWS[task], "objects": PROBE_ROWS[task]["objects"][: 1 if answer_format == "boxes" else 2]}
    options = {"answer_format": answer_format, "answer_size": [1000, 500], "details": True}
    check_parsings([score(row, text, parsing=parsing, **options) for parsing in PARSINGS])


def check_any_spans(text):
    check_parsings([score({"spans": [[1, 5], [7, 9]]}, text, parsing=parsing) for parsing in PARSINGS])


def check_parsings(scores):
    strict, lenient, salvage = scores
    assert all(0 <= each.reward <= 1 and each.format_ok == (each.reason is None) for each in scores)
    assert strict.format_ok or strict.reward == 0
    assert lenient.reason not in (None, "invalid_entry") or salvage.reason in (
        None,
        "invalid_entry",
        "mended",
    )


def check_any_counts(counts, height, width):
    """Counts are accepted exactly when they cover the picture, and then read as the reference does."""
    good, mask = {"size": [4, 5], "counts": "52207"}, {"size": [height, width], "counts": counts}
    row = make_row("pt", [good, mask, good])
    runs = reference.decode_counts(counts)
    if runs and min(runs) >= 0 and sum(runs) == height * width:
        entries = [
            (1, 1, [300, 400]),
            (1, 2, [len(counts) * 37 % 1001, sum(runs[::3]) * 53 % 1001]),
            (1, 3, [0, 0]),
        ]
        assert reward(row, entries) == pytest.approx(reference.gym_reward(row, entries))
    else:
        assert SCORER.score(ENCODER.group(row)).error.message.startswith("object 1, frame 2: mask counts")
