import json
import re

from tests.support.rows import BOX_ROW, make_answer
from tests.support.servers import run_cli

QUARTER = [r"\boxed{1/4}", r"\boxed{0.26}"]


def test_score_takes_a_mix_and_further_names_and_sums_up_by_verifier(server):
    parts = [{"type": "output_text", "text": text} for text in (r"\boxed{", "B}")]
    rows = [
        {**BOX_ROW, "completion": make_answer("box", (1, 1, [0, 0, 500, 1000]))},
        {
            "agent_ref": {"name": "quiz"},
            "options": [{"A": "fog"}, {"B": "rain"}],
            "expected_answer": "B",
            "response": {"output": [{"type": "message", "role": "assistant", "content": parts}]},
        },
        {"data_source": "lighteval/MATH", "reward_model": {"ground_truth": "1/4"}, "completions": QUARTER},
        {"data_source": "sums", "reward_model": {"ground_truth": "1/4"}, "completions": QUARTER},
    ]
    flags = ["--target", server.target, "--agent", "quiz=mcqa", "--data-source", "sums=numeric"]
    result = run_cli("score", "-", *flags, input="\n".join(map(json.dumps, rows)))
    assert result.returncode == 0
    assert [json.loads(line)["reward"] for line in result.stdout.splitlines()] == [0.5, 1, 1, 0, 1, 0]
    assert dict(re.findall(r"^(\S+) +1 +0 +\d +([\d.]+)", result.stderr, re.M)) == {
        "math": "0.5000",
        "mcqa": "1.0000",
        "numeric": "0.5000",
        "tracks/box": "0.5000",
    }
