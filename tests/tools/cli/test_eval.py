"""How `eval` copes with servers, and with being stopped."""

import re
import shutil
import signal
import subprocess
import threading
from collections import Counter

import pytest

from tests.support.rows import BOX_ROW, make_answer
from tests.support.servers import TRACKSCORE, wait_until
from tests.support.shared import ROOT, read_jsonl
from tests.tools.cli.chat_server import DRIP, HANG_UP, reply
from tests.tools.datasets.sources import run, write_lines
from trackscore_tools.asking import endpoint
from trackscore_tools.cli import progress

RIGHT = make_answer("box", (1, 1, [0, 0, 1000, 1000]))


@pytest.fixture
def rows(tmp_path):
    return lambda count: write_lines(tmp_path / "rows", [{**BOX_ROW, "prompt": str(n)} for n in range(count)])


def number(body):
    return int(body["messages"][0]["content"])


def in_turn(*outcomes):
    waiting = iter(outcomes)
    return lambda body: next(waiting)


def test_each_sample_is_a_request_with_its_own_seed_and_stated_sampling(model, evaluate, rows, out):
    model.respond = lambda body: reply(RIGHT)
    assert evaluate(rows(2), "--samples=3", "--temperature=0.5").status == 0
    assert Counter(map(number, model.bodies)) == {0: 3, 1: 3}
    assert len({body.pop("seed") for body in model.bodies}) == len(read_jsonl(out)) == 6
    del model.bodies[0]["messages"]
    assert model.bodies[0] == {"model": "tiny", "max_tokens": 2048, "temperature": 0.5, "top_p": 1}


def test_a_log_gets_the_count_now_and_then(model, evaluate, rows, monkeypatch):
    monkeypatch.setattr(progress, "_LOG_EVERY_SECONDS", 0)
    model.respond = in_turn(reply(RIGHT), (400, "no"), reply(RIGHT))
    assert evaluate(rows(2), "--concurrency=1").err.endswith("2 of 2 requests done, 1 failed\n")
    assert (
        evaluate(rows(2)).err
        == "resuming: 1 of 2 answers are there already\n2 of 2 requests done, 0 failed\n"
    )


def test_cut_off_answers_are_counted_and_reasoning_is_kept_but_not_scored(model, evaluate, rows, out):
    model.respond = in_turn(
        reply(None, "length", reasoning=RIGHT), reply("No", reasoning_content=RIGHT), reply(RIGHT, None)
    )
    result = evaluate(rows(3), "--concurrency=1")
    kept = [(line["completion"], line["finish_reason"], line["reasoning"]) for line in read_jsonl(out)]
    assert kept == [("", "length", RIGHT), ("No", "stop", RIGHT), (RIGHT, None, None)]
    assert re.search(r"^all +3 +0 +3 +0.3333", result.out, re.M)
    assert "cut off at --max-tokens 2048: 1\n" in result.out


def test_a_draft_in_reasoning_that_was_cut_off_is_not_paid(model, evaluate, rows, out, server):
    draft = f"Maybe {RIGHT}, but wait"
    model.respond = in_turn(
        reply(draft, "length"),
        reply(draft),
        reply(f"Hm.</think>{RIGHT}", "length"),
        reply(RIGHT, reasoning="Hm."),
    )
    result = evaluate(rows(4), "--concurrency=1", "--prompt-opens-reasoning")
    assert re.search(r"^all +4 +0 +4 +0.5000", result.out, re.M)
    assert "cut_off 2" in result.out and "default rewards" in result.out
    assert [line["reward"] for line in run("score", out, "--target", server.target).rows] == [0, 1, 1, 1]


@pytest.mark.parametrize(
    "faults",
    [
        [(status, "busy") for status in (429, 500, 502, 503, 504, 503)],
        [HANG_UP],
        [reply("half an", "abort"), (200, {"choices": []}), (200, {"error": "oops"}), reply(None, None)],
    ],
)
def test_passing_failures_are_retried(model, evaluate, rows, out, faults):
    model.respond = in_turn(*faults, reply(RIGHT))
    assert evaluate(rows(1)).status == 0
    assert [line["completion"] for line in read_jsonl(out)] == [RIGHT]


@pytest.mark.parametrize(
    ("fault", "attempts"), [((400, "too long"), 1), ((500, "too long"), 7), (reply("too long", "abort"), 7)]
)
def test_a_failed_request_is_an_error_until_a_later_run_gets_its_answer(
    model, evaluate, rows, out, server, fault, attempts
):
    model.respond = lambda body: fault if number(body) == 1 else reply(RIGHT)
    result = evaluate(rows(3), "--concurrency=1")
    assert (result.status, len(model.bodies)) == (1, 2 + attempts)
    assert re.search("^line 2: .*too long", result.err)
    assert re.search(
        r"^all +3 +1 +2 +1.0000.*failed requests, left out of the rewards: 1", result.out, re.M | re.S
    )
    assert [score["reward"] for score in run("score", out, "--target", server.target).rows] == [1, None, 1]

    model.respond, model.bodies = lambda body: reply(RIGHT), []
    assert evaluate(rows(3)).status == 0
    assert (list(map(number, model.bodies)), len(read_jsonl(out))) == ([1], 3)


@pytest.mark.parametrize(("status", "requests"), [(401, 1), (404, 1), (503, (3 + 1) * 7)])
def test_it_stops_when_no_request_can_succeed(model, evaluate, rows, status, requests):
    model.respond = lambda body: (status, "no")
    result = evaluate(rows(50), "--concurrency=1")
    assert (result.status, len(model.bodies)) == (3, requests)
    assert f"HTTP {status}" in result.err


@pytest.mark.parametrize(
    ("outcome", "attempts"),
    [
        (reply("", "content_filter"), 1),
        (reply(RIGHT[:20], "content_filter"), 1),
        ((200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}), 1),
        (reply("half an", "insufficient_system_resource"), 7),
        (reply(None, tokens=0), 7),
        (reply("", tokens=0), 7),
        (reply(None), 7),
    ],
)
def test_a_failure_inside_a_successful_reply_is_no_zero(
    model, evaluate, rows, out, monkeypatch, outcome, attempts
):
    monkeypatch.setattr(endpoint, "backoff_seconds", lambda attempt: 0)
    model.respond = lambda body: outcome if number(body) else reply(RIGHT)
    result = evaluate(rows(2), "--concurrency=1")
    assert (result.status, len(model.bodies)) == (1, 1 + attempts)
    assert re.search(r"^all +2 +1 +1 +1.0000", result.out, re.M)
    assert read_jsonl(out)[1]["response"]["status"] == "failed"


@pytest.mark.parametrize(
    "outcome",
    [reply(""), reply(None, tokens=1), reply(None, "length", tokens=0), reply(None, reasoning="Hm")],
)
def test_a_model_that_ran_and_said_nothing_earns_0(model, evaluate, rows, outcome):
    model.respond = lambda body: outcome
    result = evaluate(rows(1))
    assert result.status == 0 and re.search(r"^all +1 +0 +1 +0.0000", result.out, re.M)


def test_a_reply_that_drips_for_ever_is_given_up(model, evaluate, rows, out, monkeypatch):
    monkeypatch.setattr(endpoint, "RETRIES", 0)
    model.respond = lambda body: DRIP
    assert evaluate(rows(1), "--request-timeout=1").status == 3
    assert "no reply in time" in read_jsonl(out)[0]["response"]["error"]


@pytest.mark.parametrize(("refused", "concurrency"), [(range(4, 14), 1), (range(4, 14), 3), (range(3), 1)])
def test_rows_that_the_server_cannot_take_do_not_hold_up_the_others(
    model, evaluate, rows, out, monkeypatch, refused, concurrency
):
    monkeypatch.setattr(endpoint, "RETRIES", 0)
    model.respond = lambda body: (503, "busy") if number(body) in refused else reply(RIGHT)
    for count in (16, 20):
        assert evaluate(rows(count), f"--concurrency={concurrency}").status == 1
        lines = sorted((int(line["prompt"]), "completion" in line) for line in read_jsonl(out))
        assert lines == [(n, n not in refused) for n in range(count)]


def test_it_stops_when_the_server_goes_down_on_the_way(model, evaluate, rows, monkeypatch):
    monkeypatch.setattr(endpoint, "RETRIES", 0)
    model.respond = lambda body: reply(RIGHT) if len(model.bodies) <= 2 else (503, "gone")
    assert evaluate(rows(50), "--concurrency=1").status == 3
    assert list(map(number, model.bodies)) == [0, 1, 2, 3, 4, 1]


def test_a_file_of_the_last_release_resumes_and_its_false_zeros_are_asked_again(model, evaluate, out, server):
    stored = ROOT / "tests/releases/d24310e-eval"
    shutil.copy(stored / "answers.jsonl", out)
    scores = run("score", out, "--target", server.target).rows
    assert [scores[place]["reward"] for place in (0, 1, 2, 5)] == [1, 0, None, 1]
    model.respond = lambda body: reply(RIGHT)
    assert evaluate(stored / "rows.jsonl", "--concurrency=1").status == 0
    assert list(map(number, model.bodies)) == [2, 3, 4]
    before = read_jsonl(stored / "answers.jsonl")
    assert read_jsonl(out)[:3] == [before[0], before[1], before[5]]


@pytest.mark.parametrize("status", [400, 401])
def test_the_key_is_sent_and_never_written(model, evaluate, rows, out, monkeypatch, status):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key\n")
    model.respond = in_turn(reply(RIGHT), (status, "made-up-key is not allowed"))
    result = evaluate(rows(2), "--concurrency=1")
    assert model.keys == ["Bearer made-up-key"] * 2
    assert "is not allowed" in result.err
    assert "made-up-key" not in result.out + result.err + out.read_text()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_and_asks_again_only_what_was_in_flight(
    model, evaluate, eval_flags, rows, out, stop
):
    release = threading.Event()

    def respond(body):
        if number(body) >= 5:
            release.wait()
        return reply(RIGHT)

    model.respond, file = respond, rows(20)
    command = [*TRACKSCORE, "eval", file, *eval_flags, "--concurrency=3"]
    # A shell that runs the tests in the background has them ignore Ctrl-C, and a child would inherit that.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        signal.signal(signal.SIGINT, usual)
        try:
            wait_until(lambda: len(model.bodies) >= 8, 120)
            assert "another eval is writing" in evaluate(file).err
            process.send_signal(stop)
            said = process.communicate(timeout=120)[1]
        finally:
            process.kill()
            release.set()
    assert (len(model.bodies), len(read_jsonl(out))) == (5 + 3, 5)
    if stop == signal.SIGINT:
        assert process.returncode == 130 and said.endswith(f"kept in {out}: 5. Run again to resume.\n")

    assert evaluate(file).status == 0
    assert Counter(map(number, model.bodies)) == {n: 2 if 5 <= n < 8 else 1 for n in range(20)}
    assert sorted(int(line["prompt"]) for line in read_jsonl(out)) == list(range(20))


@pytest.mark.parametrize(("lost_bytes", "asked_again"), [(0, 0), (1, 0), (2, 1), (200, 1)])
def test_a_last_line_that_was_cut_short_is_asked_again(model, evaluate, rows, out, lost_bytes, asked_again):
    model.respond = lambda body: reply(RIGHT)
    evaluate(rows(2))
    out.write_bytes(out.read_bytes()[: -lost_bytes or None])
    assert evaluate(rows(3)).status == 0
    assert (len(model.bodies), len(read_jsonl(out))) == (3 + asked_again, 3)


@pytest.mark.parametrize("ending", [b"\r", b"\r\n"])
def test_answers_are_kept_whatever_line_endings_they_were_saved_with(model, evaluate, rows, out, ending):
    model.respond = in_turn(reply(RIGHT), (400, "no"), *[reply(RIGHT)] * 3)
    evaluate(rows(3), "--concurrency=1")
    out.write_bytes(out.read_bytes().replace(b"\n", ending))
    assert evaluate(rows(4), "--concurrency=1").status == 0
    assert (list(map(number, model.bodies[3:])), len(read_jsonl(out))) == ([1, 3], 4)


def test_more_samples_can_be_added_and_equal_rows_are_each_asked(model, evaluate, out, monkeypatch):
    model.respond = lambda body: reply(RIGHT)
    twins = write_lines(out.with_name("twins"), [{**BOX_ROW, "prompt": "0"}] * 2)
    for samples in (1, 2):
        with open(twins) as stdin:
            monkeypatch.setattr("sys.stdin", stdin)
            assert evaluate("-", "--samples", samples).status == 0
        assert len(model.bodies) == len(read_jsonl(out)) == 2 * samples


@pytest.mark.parametrize(
    ("count", "flags", "message"),
    [
        (2, ["--model=other"], "--model tiny, not other"),
        (2, ["--seed=1"], "--seed 0"),
        (2, ['--extra-body={"top_k": 5}'], '--extra-body {}, not {"top_k": 5}'),
        (1, [], "not in the input"),
    ],
)
def test_another_runs_answers_are_not_mixed_in(model, evaluate, rows, out, count, flags, message):
    model.respond = lambda body: reply(RIGHT)
    evaluate(rows(2))
    before = out.read_bytes()
    result = evaluate(rows(count), *flags)
    assert (result.status, out.read_bytes(), len(model.bodies)) == (2, before, 2)
    assert message in result.err


@pytest.mark.parametrize("text", ["my notes", '{"completion": "mine"}\n'])
def test_a_file_that_eval_did_not_write_is_left_alone(evaluate, rows, out, text):
    out.write_text(text)
    result = evaluate(rows(1))
    assert (result.status, out.read_text()) == (2, text)
    assert "was not written by eval" in result.err


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("-o-", "plain JSON Lines"),
        ("--endpoint=127.0.0.1", "base URL"),
        ("--top-p=nan", "from 0 to 1"),
        ("--extra-body=[1]", "must be a JSON object"),
        ('--extra-body={"top_k": NaN}', "not JSON"),
        ('--extra-body={"stream": true}', "cannot set"),
    ],
)
def test_a_wrong_call_exits_with_2(evaluate, rows, flag, message):
    result = evaluate(rows(1), flag)
    assert result.status == 2 and message in result.err
