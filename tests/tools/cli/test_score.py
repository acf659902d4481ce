import fcntl
import gzip
import json
import os
import pty
import re
import struct
import subprocess
import termios

import pytest

from tests.support.rows import BOX_ROW, LEFT, LEFT_HALF, make_answer, make_row, numbered_group
from tests.support.servers import TRACKSCORE, closed_port, run_cli
from tests.tools.datasets.sources import run

HALF = make_answer("box", (1, 1, [0, 0, 500, 1000]))


def jsonl(*rows):
    return "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows)


def results(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.fixture
def score(server, tmp_path):
    def score(*rows, flags=()):
        (tmp_path / "rows.jsonl").write_text(jsonl(*rows))
        return subprocess.CompletedProcess(
            [], *run("score", tmp_path / "rows.jsonl", "--target", server.target, *flags)
        )

    return score


def test_an_embedded_server_scores_a_file_and_a_summary_by_task_follows(tmp_path):
    point = {
        **make_row("pt", [LEFT_HALF]),
        "completion": make_answer("pt", (1, 1, LEFT)),
        "source_id": "clip:4",
    }
    text = jsonl({**BOX_ROW, "completions": [HALF, "no"]}, point)
    (tmp_path / "rows.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    result = run_cli("score", tmp_path / "rows.gz", "-o", tmp_path / "out.jsonl")
    scores = results((tmp_path / "out.jsonl").read_text())
    assert (result.returncode, result.stdout) == (0, "")
    assert [(s["line"], s["index"], s["reward"], s["error"]) for s in scores] == [
        (1, 0, 0.5, None),
        (1, 1, 0, None),
        (2, 0, 1, None),
    ]
    assert (scores[2]["source_id"], scores[2]["in_mask_rate"]) == ("clip:4", 1)
    assert re.search(r"tracks/box +1 +0 +2 +0.2500 +50.0%\ntracks/pt +1 +0 +1 +1.0000", result.stderr)


def test_bad_lines_are_reported_by_number_and_the_rest_are_scored(score):
    good = {**BOX_ROW, "completion": HALF}
    inverted = {**make_row("box", [[5, 5, 1, 1]]), "completions": ["a", "b"]}
    result = score(
        "{oops", inverted, BOX_ROW, {**good, "task": "\x1b[2J"}, {**BOX_ROW, "completions": [None]}, good
    )
    scores = results(result.stdout)
    assert result.returncode == 1
    assert [(s["line"], s["reward"]) for s in scores] == [(n, None) for n in (1, 2, 2, 3, 4, 5)] + [(6, 0.5)]
    assert all(s["error"] for s in scores[:-1])
    assert re.findall(r"^line (\d): ", result.stderr, re.M) == list("12345")
    assert "\x1b" not in result.stderr


def test_a_gym_rollout_is_scored_on_its_messages_and_not_its_reasoning(score):
    def message(*texts):
        parts = [{"type": "output_text", "text": text} for text in texts]
        return {"type": "message", "role": "assistant", "content": parts}

    reasoning = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "<answer>0</answer>"}]}
    # A newline joins the parts, which is harmless between tokens and breaks a key.
    outputs = [
        [message(HALF[:9]), message(HALF[9:]), reasoning],
        [message(HALF[:12], HALF[12:])],
        [reasoning],
    ]
    result = score(*({**BOX_ROW, "response": {"output": output}} for output in outputs))
    assert [s["reason"] for s in results(result.stdout)] == [None, "invalid_json", "no_answer"]


def test_flags_set_details_and_the_defaults_that_a_row_overrides(score):
    row = {**make_row("ref", [None]), "completion": "<answer>[]</answer>"}
    flags = ["--details", "--reward-rule=idf1", "--parsing=lenient"]
    scores = results(
        score(row, {**row, "reward_rule": "gym"}, {**row, "parsing": "strict"}, flags=flags).stdout
    )
    assert [(s["reward"], s["format_ok"]) for s in scores] == [(1, True), (0, True), (0, False)]
    assert (scores[0]["extracted_answer"], scores[0]["object_scores"][0]["id"]) == ("[]", 1)


def test_each_line_is_answered_while_the_input_is_still_open(server):
    command = [*TRACKSCORE, "score", "-", "--target", server.target]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for index in range(3):
            (row, completions), expected = numbered_group(index, size=1)
            print(json.dumps({**row, "completions": completions}), file=process.stdin, flush=True)
            assert [json.loads(process.stdout.readline())["reward"]] == expected
        process.stdout.close()
        print(json.dumps({**row, "completions": completions}), file=process.stdin, flush=True)
        assert process.wait(30) == 141


def test_progress_shows_only_on_a_terminal(server, score):
    row = {**BOX_ROW, "completion": HALF}
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    command = [*TRACKSCORE, "score", "-", "--target", server.target]
    subprocess.run(
        command, input=jsonl(row), text=True, stdout=subprocess.DEVNULL, stderr=terminal, check=True
    )
    assert b"rollouts/s" in os.read(screen, 10_000)
    assert "rollouts/s" not in score(row).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.jsonl"], "absent.jsonl: No such file"),
        (["."], "Is a directory"),
        (["rows.jsonl", "-o", "rows.jsonl"], "is the input"),
        (["rows.jsonl", "-o", "absent/out"], "absent/out: No such file"),
        (["rows.jsonl", "--target", "nowhere"], "not HOST:PORT"),
        (["rows.jsonl", "--config", "absent.toml"], "cannot read absent.toml"),
        (["rows.jsonl", "--agent", "mine=trax"], "must be one of"),
    ],
)
def test_a_wrong_call_exits_with_2_and_one_line(tmp_path, monkeypatch, arguments, message):
    (tmp_path / "rows.jsonl").write_text(jsonl({**BOX_ROW, "completion": HALF}))
    monkeypatch.chdir(tmp_path)
    result = run("score", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_a_missing_server_is_its_own_status_and_leaves_no_output(tmp_path):
    with closed_port() as target:
        row = jsonl({**BOX_ROW, "completion": HALF})
        result = run_cli("score", "-", "--target", target, "--timeout=1", "-o", tmp_path / "out", input=row)
    assert (result.returncode, list(tmp_path.iterdir())) == (3, [])
    assert f"no trackscore server at {target}" in result.stderr


def test_a_failed_response_is_an_error_and_a_truncated_one_is_scored(score):
    responses = [{"status": "failed", "error": {"code": "server_error"}}, {"status": "incomplete"}]
    result = score(*({**BOX_ROW, "response": {**response, "output": []}} for response in responses))
    assert [line["reward"] for line in results(result.stdout)] == [None, 0]
    assert "server_error" in result.stderr


def test_input_fields_are_carried_to_each_score(score):
    row = {**BOX_ROW, "completions": [HALF, "no"], "step": 7, "metadata": {"video_id": "v"}}
    flags = ["--carry=step", "--carry=metadata.video_id", "--carry=stpe"]
    result = score(row, {"step": 8}, {**row, "step": float("nan"), "metadata": 1}, flags=flags)
    carried = [(s["step"], s["metadata.video_id"]) for s in results(result.stdout)]
    assert carried == [(7, "v"), (7, "v"), (8, None), (None, None), (None, None)]
    assert re.findall(r"no row has a value for --carry (\S+)", result.stderr) == ["stpe"]


def test_a_carried_field_cannot_replace_the_reward(score):
    result = score({**BOX_ROW, "completion": HALF, "reward": 1}, flags=["--carry=reward"])
    assert result.returncode == 2 and "has a field reward of its own" in result.stderr


@pytest.mark.parametrize(
    "identity",
    [lambda n, _: {"name": n}, lambda n, copy: {"name": f"{n}/{copy}", "metadata": {"video_id": n}}],
    ids=["one row", "one video"],
)
def test_more_lines_of_the_same_row_or_video_do_not_narrow_the_interval(score, identity):
    rows = [
        {
            **BOX_ROW,
            **identity(n, copy),
            "completion": make_answer("box", (1, 1, [0, 0, 400 + 100 * n, 1000])),
        }
        for n in range(3)
        for copy in range(10)
    ]
    assert re.search(r"^all +30 +0 +30 +0.5000 +100.0% +0.2516 to 0.7484$", score(*rows).stderr, re.M)


def test_a_mean_near_zero_points_to_diagnose(score):
    assert "trackscore diagnose" in score({**BOX_ROW, "completion": "no idea"}).stderr
    assert "diagnose" not in score({**BOX_ROW, "completion": HALF}).stderr
