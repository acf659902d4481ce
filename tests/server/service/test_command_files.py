"""A command leaves no draft behind, and never writes over its input."""

import json
import signal
import subprocess

import pytest

from tests.support.rows import BOX_ROW
from tests.support.servers import TRACKSCORE

LINE = json.dumps({**BOX_ROW, "completion": "x"}) + "\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_old_output_and_no_draft(server, tmp_path, number):
    (tmp_path / "scores.jsonl").write_text("old")
    command = [*TRACKSCORE, "score", "-", "--target", server.target, "-o", tmp_path / "scores.jsonl"]
    # The tests may themselves run under nohup.
    restore = ["env", "--default-signal=HUP"]
    with subprocess.Popen([*restore, *command], stdin=subprocess.PIPE) as process:
        # This is more than a pipe holds, so it returns only once the command is at work.
        process.stdin.write(LINE.encode() + b"\n" * (1 << 21))
        process.stdin.flush()
        process.send_signal(number)
        assert process.wait(60) == -number
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("scores.jsonl", "old")]


@pytest.mark.parametrize(
    "arguments",
    ["score - -o f < f", "score f >> f", "score - < f >> f", "report - -o f < f", "audit - --keep f < f"],
)
def test_a_redirected_input_is_not_overwritten(tmp_path, arguments):
    (tmp_path / "f").write_text(LINE)
    command = ["sh", "-c", f'"$@" {arguments}', "-", *TRACKSCORE]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, (tmp_path / "f").read_text()) == (2, LINE)
    assert "is the input" in result.stderr
