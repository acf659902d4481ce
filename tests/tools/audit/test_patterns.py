import json

from tests.support.servers import run_cli
from tests.tools.datasets.sources import write_lines

QUICK = [r"\[\[(.+?)\]\]", r"answer:\s*(\w)", r"\\boxed\{(.*?)\}", "["]
SLOW = [r".*final answer is (\w)", r"(?s).*?<answer>(\w)", r"(?:\w+\s?)+!"]


def test_the_audit_flags_the_patterns_that_are_slow_on_ordinary_text_and_no_others(tmp_path):
    row = {"verifier": "mcqa", "options": [{"A": "fog"}, {"B": "rain"}], "expected_answer": "A"}
    rows = [{**row, "template_metadata": {"output_regex": ["x(y)", pattern]}} for pattern in QUICK + SLOW]
    result = run_cli("audit", write_lines(tmp_path / "rows.jsonl", rows), "--json")
    found = json.loads(result.stdout)["findings"]["slow_pattern"]
    assert [entry["line"] for entry in found] == [5, 6, 7]
    assert f"output_regex '{SLOW[0]}' takes over 0.25 s on 32,000 characters" in found[0]["detail"]
    assert result.stderr == ""
