import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.rows import rewards
from tests.support.scoring import ENCODER, original_score, score
from tests.support.servers import Server, is_gone, wait_until
from trackscore import Client, InvalidRowError, ServerFaultError
from trackscore_server.sandbox.process import Process
from trackscore_server.scoring.scorer import Scorer

ROW = {"verifier": "numeric", "expected_answer": r"\frac{1}{4}"}
ORIGINAL_ROW = {**ROW, "original_rewards": True}
# Neither is a plain number, so both reach sympy.
RIGHT, HANGS = r"\boxed{2^{-2}}", r"\boxed{9^{9^{9}}}"
MANY_HANG = [f"\\boxed{{9^{{9^{{9}}}} + {index}}}" for index in range(16)]


def helpers(server):
    return [child for worker in server.workers() for child in worker.children() if not is_gone(child)]


def stuck_helpers(server):
    """Those that have used more CPU time than a start takes."""
    return [child for child in helpers(server) if child.cpu_times().user > 2]


@pytest.mark.parametrize(
    ("gold", "answer", "reward", "extracted"),
    [
        (r"\frac{1}{4}", "0.25", 1, "0.250000000000000"),
        (r"\($x + x$\)", "2x", 1, "2*x"),
        (r"\frac{1}{4}", r"\frac{1}{5}", 0, "1/5"),
        ("0.18", r"18\%", 1, "18*(1/100)"),
        (1e-7, r"10^{-7}", 1, "10**(-7)"),
        ("??", "??", 1, "??"),
        (r"\binom{20000}{10000}", r"\binom{20000}{10000}", 1, None),
    ],
)
def test_the_original_reward_compares_by_math_verify(gold, answer, reward, extracted):
    result = original_score({**ROW, "expected_answer": gold}, f"So \\boxed{{{answer}}}.")
    assert (result.reward, result.extracted_answer, result.format_ok) == (reward, extracted, True)


@pytest.mark.parametrize("text", ["0.25", r"0.25 \boxed{ }", r"\boxed{0.25} \boxed{0.25"])
def test_the_original_reward_needs_a_usable_last_box(text):
    result = original_score(ROW, text)
    assert (result.reward, result.format_ok, result.reason) == (0, False, "no_answer")


@pytest.mark.parametrize(("gold", "message"), [(" ", "missing or blank"), ("$ $", "does not parse")])
def test_a_gold_that_nothing_can_match_is_invalid_even_with_no_completions(client, gold, message):
    with pytest.raises(InvalidRowError, match=message):
        client.score({**ORIGINAL_ROW, "expected_answer": gold}, [])


def test_equal_completions_and_the_gold_are_parsed_once(monkeypatch):
    from trackscore_server.verifiers.math import symbolic

    parsed, parse = [], symbolic.parse
    monkeypatch.setattr(symbolic, "parse", lambda text, *a, **k: parsed.append(text) or parse(text, *a, **k))
    assert symbolic.gold_parses("417", 5)
    assert [symbolic.compare("417", text, 5)[0] for text in ("$417$", "$418$")] == [True, False]
    assert parsed == [r"\boxed{417}", "$417$", "$418$"]

    sent, send = [], Process.send
    monkeypatch.setattr(Process, "send", lambda self, request: sent.append(request) or send(self, request))
    scorer = Scorer()
    result = scorer.score(
        ENCODER.group(ROW, [f"Try {n}: {text}" for n in range(8) for text in (RIGHT, r"\boxed{3^3}")])
    )
    scorer.close()
    assert rewards(result.scores) == [1, 0] * 8
    assert [sum(text in request for request in sent) for text in (b"2^{-2}", b"3^3")] == [1, 1]


def test_a_verdict_does_not_depend_on_sympys_random_state():
    import sympy.core.random

    from trackscore_server.verifiers.math import symbolic

    verdicts = set()
    for state in range(100):
        sympy.core.cache.clear_cache()
        sympy.core.random.seed(state)
        verdicts.add(symbolic.compare("10.18", r"\boxed{10.18\infty}", 5))
    assert len(verdicts) == 1


def test_a_worker_never_imports_the_library():
    code = "import sys, trackscore_server.service.worker; sys.exit('sympy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_hang_scores_0_with_its_reason_and_costs_the_others_nothing():
    # The limit is shorter than a process takes to start, and the client's patience shorter than the work.
    with Server("--set=numeric.timeout_seconds=0.8") as server:
        assert not helpers(server)
        with Client(server.target, timeout_seconds=2) as client:
            scores = client.score(ROW, [HANGS, RIGHT, MANY_HANG[0], HANGS, r"\boxed{1/4}"])
            with pytest.raises(InvalidRowError, match="does not parse as LaTeX: out of time"):
                client.score({**ORIGINAL_ROW, "expected_answer": r"\gcd(9^{9^{9}}, 2)"}, [])
    assert rewards(scores) == [0, 1, 0, 0, 1]
    assert [item.reason for item in scores] == ["timeout", None, "timeout", "timeout", None]
    assert (scores[0].extracted_answer, scores[0].format_ok) == (None, False)


def test_slow_clients_hold_up_nobody_and_their_work_ends_when_they_leave():
    with Server("--set=numeric.timeout_seconds=3600", "--set=numeric.processes=1") as server:
        slow_clients = [Client(server.target) for _ in range(3)]
        with ThreadPoolExecutor(3) as threads:
            try:
                calls = [threads.submit(client.score, ROW, MANY_HANG) for client in slow_clients]
                stuck = wait_until(lambda: stuck_helpers(server), 120)
                with Client(server.target) as client:
                    assert rewards(client.score(ROW, [RIGHT, r"\boxed{3}"])) == [1, 0]
                assert not any(call.done() for call in calls)
                assert len(helpers(server)) <= 2
            finally:
                for client in slow_clients:
                    client.close()
        wait_until(lambda: all(map(is_gone, stuck)))
        wait_until(lambda: all(child.status() == psutil.STATUS_SLEEPING for child in helpers(server)))


def test_a_stuck_process_does_not_outlive_a_killed_worker():
    with Server("--set=numeric.timeout_seconds=3600") as server, ThreadPoolExecutor(1) as threads:
        with Client(server.target) as client:
            threads.submit(client.score, ROW, [HANGS])
            wait_until(lambda: stuck_helpers(server), 120)
            children = helpers(server)
            server.kill()
        wait_until(lambda: all(map(is_gone, children)))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("raise ImportError('it is broken')", "could not start: ImportError: it is broken"),
        ("import os; os._exit(3)", "could not start: it ended with status 3"),
        (
            "ExprExtractionConfig = LatexExtractionConfig = verify = dict\nparse = lambda *a, **k: []",
            "math-verify does not accept",
        ),
    ],
)
def test_a_sandbox_that_cannot_start_is_an_error_until_it_can(tmp_path, source, message):
    (tmp_path / "math_verify.py").write_text(source)
    with (
        Server(env={"PYTHONPATH": str(tmp_path)}) as server,
        Client(server.target, on_error="mask") as client,
    ):
        with pytest.raises(ServerFaultError, match=message):
            client.score(ROW, [RIGHT])
        (tmp_path / "math_verify.py").unlink()
        assert rewards(client.score(ROW, [RIGHT])) == [1]


def test_an_error_inside_the_library_scores_0_with_its_reason():
    result = score({**ROW, "expected_answer": r"x \ne 1"}, r"\boxed{x < 1}")
    assert (result.reward, result.extracted_answer, result.reason) == (0, None, "evaluation_failed")
    assert result.reason_detail.startswith("math-verify failed: ")


def test_a_frozen_pool_is_replaced_before_a_client_runs_out_of_patience():
    slow = r"\boxed{\gcd(9^{9^{9}}, 2)}"
    with (
        Server("--set=numeric.timeout_seconds=4") as server,
        ThreadPoolExecutor(1) as threads,
        Client(server.target, timeout_seconds=10) as client,
    ):
        assert rewards(client.score(ROW, [RIGHT])) == [1]
        for helper in helpers(server):
            helper.suspend()
        assert rewards(client.score(ROW, [RIGHT])) == [1]

        wait_until(lambda: not any(h.status() == psutil.STATUS_RUNNING for h in helpers(server)))
        call = threads.submit(client.score, ROW, [slow, RIGHT])
        busy = wait_until(lambda: [h for h in helpers(server) if h.status() == psutil.STATUS_RUNNING])[0]
        busy.suspend()
        assert [item.reason for item in call.result(100)] == ["timeout", None]


@pytest.mark.parametrize(
    ("module", "name", "gold", "answer"),
    [
        ("latex2sympy2_extended.latex2sympy2", "latex2sympy", "2^{-3}", "0.125"),
        ("sympy", "simplify", "(x+1)^2", "x^2+2x+1"),
    ],
    ids=["in-the-gold", "in-the-comparison"],
)
def test_a_memory_error_that_the_library_would_swallow_changes_no_verdict(
    tmp_path, module, name, gold, answer
):
    # One of the library's steps fails once, when it finds the file `short`.
    (tmp_path / "sitecustomize.py").write_text(f"""
import os, sys
if any("symbolic" in word for word in sys.orig_argv):
    import {module} as module
    real = module.{name}
    def step(*arguments, **options):
        if os.path.exists({str(tmp_path / "short")!r}):
            os.unlink({str(tmp_path / "short")!r})
            raise MemoryError
        return real(*arguments, **options)
    module.{name} = step
""")
    with Server(env={"PYTHONPATH": str(tmp_path)}) as server, Client(server.target) as client:
        assert rewards(client.score(ROW, [RIGHT])) == [1]
        # The spare process must have finished its start, which takes the same steps.
        wait_until(lambda: all(h.status() == psutil.STATUS_SLEEPING for h in helpers(server)))
        (tmp_path / "short").touch()
        for _ in range(2):
            assert rewards(client.score({**ROW, "expected_answer": gold}, [f"\\boxed{{{answer}}}"])) == [1]
        assert not (tmp_path / "short").exists()
