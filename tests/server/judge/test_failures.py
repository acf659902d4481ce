"""A judge's failure is never a 0, and its key goes nowhere but to the judge."""

import json
import re
import threading
import time
import urllib.request
from contextlib import ExitStack

import psutil
import pytest

from tests.server.judge.conftest import KEY
from tests.support.judges import Call, MockJudge
from tests.support.rows import BOX_ROW, rewards
from tests.support.servers import Server, closed_port, run_cli, wait_until
from trackscore import Client, JudgeFailedError, JudgeUnavailableError
from trackscore._rows import Encoder
from trackscore_server.config import ConfigError, load_config
from trackscore_server.scoring.scorer import InProcessScorer
from trackscore_server.service.security import Pems, Secrets
from trackscore_server.service.supervisor import _check_guarded
from trackscore_server.verifiers.judge.judge import Judge
from trackscore_server.verifiers.settings import JudgeSettings, ScoringSettings

ROW = {"verifier": "judge", "question": "What falls?", "expected_answer": "rain"}
POISONED = {**ROW, "question": "What poison falls?"}
CAPTION = {
    "verifier": "caption",
    "questions": [{"question": "What?", "options": ["rain", "fog"], "answer": "A"}],
}
PASSING = {
    "429": lambda call: call.send(429, "slow down"),
    "500": lambda call: call.send(500, "oops"),
    "503": lambda call: call.send(503),
    "a hang-up": Call.hang_up,
    "no JSON": lambda call: call.send(200, "<html>"),
    "no choices": lambda call: call.send(200, '{"error": "busy"}'),
    "an aborted answer": lambda call: call.say("no", finish_reason="abort"),
    "an endless reply": lambda call: call.send(200, " " * (2 << 20)),
}
ENDLESS = {
    "slow": Call.hang,
    "dripping": Call.drip,
    **{name: PASSING[name] for name in ("429", "500", "no JSON")},
}


@pytest.fixture
def scorer_of():
    """Scores in this process, with a judge of its own that has no history."""
    with ExitStack() as stack:

        def make(behaviour, timeout_seconds=120.0):
            judge = stack.enter_context(MockJudge(behaviour))
            settings = JudgeSettings(endpoint=judge.url, model="mock", timeout_seconds=timeout_seconds)
            scorer = stack.enter_context(InProcessScorer(ScoringSettings(judge=settings)))
            return judge, lambda *texts, row=ROW: rewards(scorer.scores(Encoder().group(row, texts)))

        yield make


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_tried_again(scorer_of, fault):
    judge, score = scorer_of(lambda call: PASSING[fault](call) if len(judge.calls) <= 2 else call.say())
    assert score("wet rain") == [1] and len(judge.calls) == 3


@pytest.mark.parametrize("fault", ENDLESS)
def test_a_judge_that_answers_nothing_until_the_deadline_is_unavailable(scorer_of, fault):
    _, score = scorer_of(ENDLESS[fault], timeout_seconds=0.3)
    with pytest.raises(JudgeUnavailableError, match=r"gave no verdict in 0\.3 s"):
        score("wet rain")


@pytest.mark.parametrize("fault", ["slow", "dripping", "500"])
def test_one_question_that_fails_until_its_deadline_fails_only_its_group(scorer_of, fault):
    """Only a control question can show that the judge works, and it has half of the deadline for that."""
    judge, score = scorer_of(lambda call: (ENDLESS[fault] if "poison" in call.prompt else Call.say)(call), 4)
    with pytest.raises(JudgeFailedError, match="gave no verdict in 4 s"):
        score("poison")
    assert any("Paris" in call.prompt for call in judge.calls) and score("wet rain") == [1]


def test_a_deadline_that_is_noticed_late_does_not_make_a_working_judge_a_dead_one(scorer_of, monkeypatch):
    decide = Judge._decide

    async def ending_late(*arguments):
        try:
            return await decide(*arguments)
        finally:
            time.sleep(0.5)

    monkeypatch.setattr(Judge, "_decide", ending_late)
    _, score = scorer_of(lambda call: (Call.hang if "poison" in call.prompt else Call.say)(call), 4)
    with pytest.raises(JudgeFailedError, match="gave no verdict in 4 s"):
        score("poison")


@pytest.mark.parametrize(("reply", "row"), [("banana", ROW), ("", ROW), ("banana", CAPTION)])
def test_a_judge_that_answers_nonsense_has_failed_and_is_not_remembered(scorer_of, reply, row):
    judge, score = scorer_of(lambda call: call.say(reply))
    with pytest.raises(JudgeFailedError, match="got a control question wrong"):
        score("wet rain", row=row)
    judge.reset()
    assert score("wet rain", row=row) == [1]


def test_nonsense_for_longer_than_a_deadline_is_masked_no_more(scorer_of):
    _, score = scorer_of(lambda call: call.say("banana"), timeout_seconds=0.5)

    def is_given_up():
        with pytest.raises((JudgeFailedError, JudgeUnavailableError)) as raised:
            score("wet rain")
        return raised.type is JudgeUnavailableError

    assert wait_until(is_given_up)


@pytest.mark.parametrize("status", [301, 400, 401, 403, 404])
def test_a_wrong_key_address_or_model_stops_the_run_at_once(scorer_of, status):
    judge, score = scorer_of(lambda call: call.send(status, "no such model", Location="/elsewhere"))
    with pytest.raises(JudgeUnavailableError, match=f"HTTP {status}: no such model"):
        score("wet rain")
    assert {call.path for call in judge.calls} == {"/v1/chat/completions"}


def test_a_judge_that_has_worked_may_say_404_while_it_restarts(scorer_of):
    judge, score = scorer_of(lambda call: call.send(404) if len(judge.calls) == 2 else call.say())
    assert score("wet rain") + score("more rain") == [1, 1]


@pytest.mark.parametrize(
    "rejection",
    [lambda call: call.send(400, "too long"), lambda call: call.say("", finish_reason="content_filter")],
)
def test_a_rejected_row_fails_its_group_but_a_rejected_answer_cannot(scorer_of, rejection):
    judge, score = scorer_of(lambda call: rejection(call) if "poison" in call.prompt else call.say())
    with pytest.raises(JudgeFailedError, match="rejected the question"):
        score("wet rain", row=POISONED)
    assert score("rain poison", "wet rain") == score("rain poison", "wet rain", row=CAPTION) == [0, 1]
    judge.reset()
    assert score("rain poison") == [1]


def test_a_row_that_derails_the_judge_whatever_the_answer_has_failed(scorer_of):
    _, score = scorer_of(lambda call: call.say("A poem." if "poison" in call.prompt else None))
    with pytest.raises(JudgeFailedError, match="gives no verdict on this row"):
        score("wet rain", row=POISONED)


def test_a_context_too_small_for_a_caption_is_a_failure_and_no_0(scorer_of):
    _, score = scorer_of(lambda call: call.send(400, "too long") if len(call.prompt) > 3000 else call.say())
    with pytest.raises(JudgeFailedError, match="too long"):
        score("Much rain. " * 300, row=CAPTION)


def test_a_server_that_knows_the_limit_by_its_other_name_gets_that(scorer_of):
    complaint = "Unsupported parameter: 'max_tokens'"
    judge, score = scorer_of(
        lambda call: call.send(400, complaint) if "max_tokens" in call.body else call.say()
    )
    assert score("wet rain") == [1] and judge.calls[-1].body["max_completion_tokens"] == 2048


def test_a_failed_group_is_masked_or_raised_and_its_part_is_named(server, client, judge):
    judge.reset(lambda call: call.send(400, "no") if "poison" in call.prompt else call.say())
    parts = {"parts": {"words": POISONED, "when": {"spans": [[1, 2]]}}}
    failed, fine = client.score_groups([(parts, ["fog, 1 to 2", "rain, 1 to 2"]), (ROW, ["cold rain"])])
    assert (rewards(failed), rewards(fine)) == ([None, None], [1])
    assert failed[0].error == "part 'words': the judge rejected the question: HTTP 400: no"
    with Client(server.target) as strict, pytest.raises(JudgeFailedError):
        strict.score(POISONED, ["fog"])
    with urllib.request.urlopen(server.metrics_url) as response:
        metrics = response.read().decode()
    for name in ("judge_calls_total", "judge_failures_total", 'unjudged_groups_total{verifier="parts"}'):
        assert re.search(f"^trackscore_{re.escape(name)} [1-9]", metrics, re.MULTILINE)
    assert re.search(r"^trackscore_judge_seconds_total (?!0\.0$)", metrics, re.MULTILINE)


def test_a_judge_that_dies_in_mid_step_and_comes_back_loses_nothing():
    step = [(ROW, [f"rain {n}", f"fog {n}"]) for n in range(40)]
    first = MockJudge(lambda call: call.say() if len(first.calls) < 30 else call.hang())
    with Server(*first.flags()) as server, Client(server.target) as client, ExitStack() as stack:

        def restart():
            wait_until(lambda: len(first.calls) >= 40)
            first.die()
            stack.enter_context(MockJudge(port=first.server_port))

        (thread := threading.Thread(target=restart)).start()
        assert [rewards(scores) for scores in client.score_groups(step)] == [[1, 0]] * 40
        thread.join()


def test_a_judge_that_dies_for_good_stops_even_a_masking_run_after_one_deadline():
    """One question at a time, each to its deadline, would take 4,000 s."""
    step = [(ROW, [f"rain {n} {m}" for m in range(20)]) for n in range(100)]
    with closed_port() as address:
        flags = f"endpoint=http://{address}/v1", "model=m", "concurrency=1", "timeout_seconds=2"
        server = Server(*(f"--set=judge.{flag}" for flag in flags))
        with server, Client(server.target, on_error="mask") as client:
            with pytest.raises(JudgeUnavailableError, match="Cannot connect"):
                list(client.score_groups(step))
            assert rewards(client.score(BOX_ROW, ["?"])) == [0]


def test_a_worker_that_dies_while_it_waits_loses_nothing(server, client, judge):
    gate = threading.Event()
    judge.reset(lambda call: (gate.wait(), call.say()))

    def kill():
        wait_until(lambda: judge.calls)
        for worker in server.workers():
            worker.kill()
        gate.set()

    (thread := threading.Thread(target=kill)).start()
    assert rewards(client.score(ROW, ["lost rain", "lost fog"])) == [1, 0]
    thread.join()


def test_the_key_is_sent_to_the_judge_and_is_never_logged_recorded_or_returned(server, judge, tmp_path):
    def tell_all(call):
        told = f"you sent {call.headers['Authorization']}"
        call.send(400, told) if "poison" in call.prompt else call.say(f"{told}\nyes")

    judge.reset(tell_all)
    with Client(server.target, on_error="mask", record=tmp_path) as client:
        scores = [*client.score(ROW, ["secret rain"]), *client.score(POISONED, ["secret fog"])]
        returned = json.dumps([client.server_defaults, *(score.to_dict() for score in scores)])
    recorded = b"".join(path.read_bytes() for path in tmp_path.rglob("*.*")).decode(errors="replace")
    assert {call.headers["Authorization"] for call in judge.calls} == {f"Bearer {KEY}"}
    assert (
        returned.count("Bearer $TRACKSCORE_JUDGE_KEY") == recorded.count("Bearer $TRACKSCORE_JUDGE_KEY") == 2
    )
    workers = [str(psutil.Process(worker.pid).environ()) for worker in server.workers()]
    assert not any(KEY in text for text in (returned, recorded, server.log, *workers))


@pytest.mark.parametrize(
    ("secrets", "may_listen"),
    [
        (Secrets(None, None), False),
        (Secrets(None, Pems(b"key", b"chain", None)), False),
        (Secrets(None, Pems(b"key", b"chain", b"authorities")), True),
        (Secrets("token", None), True),
    ],
)
def test_beyond_loopback_a_judge_needs_a_token_or_client_certificates(secrets, may_listen):
    if may_listen:
        assert _check_guarded("an address", secrets, has_judge=True) is None
    else:
        with pytest.raises(ConfigError, match="set a token, or require client certificates"):
            _check_guarded("an address", secrets, has_judge=True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"endpoint": "http://127.0.0.1:1/v1"}, "needs both an endpoint and a model"),
        ({"endpoint": "127.0.0.1:1", "model": "m"}, "must be a URL"),
        ({"endpoint": "http://127.0.0.1:port", "model": "m"}, "Port"),
        ({"endpoint": "http://me:hunter2@127.0.0.1:1", "model": "m"}, "must not hold a password"),
        ({"key": "hunter2"}, "unknown key 'judge.key'"),
    ],
)
def test_a_wrong_judge_table_is_refused_without_showing_a_secret(flags, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        load_config(flags={f"judge.{key}": value for key, value in flags.items()})
    assert "hunter2" not in str(raised.value)


def test_a_key_that_cannot_be_sent_stops_the_start(judge, monkeypatch):
    monkeypatch.setenv("TRACKSCORE_JUDGE_KEY", "hunter2\nX-Other: 1")
    result = run_cli("serve", "--port=0", *judge.flags())
    assert result.returncode == 2 and "printable ASCII" in result.stderr and "hunter2" not in result.stderr
