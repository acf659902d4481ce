import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.support.servers import is_gone, wait_until
from trackscore_server.sandbox import lanes
from trackscore_server.sandbox.activity import Activity
from trackscore_server.sandbox.process import CallFailed, Lost, OutOfTime, SandboxError
from trackscore_server.verifiers.base import Abandoned
from trackscore_server.verifiers.settings import MIB


@pytest.fixture
def threads():
    with ThreadPoolExecutor(8) as threads:
        yield threads


@pytest.fixture
def sandbox(monkeypatch, threads):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    sandbox = lanes.Sandbox("sandbox_functions", width=1, memory_bytes=256 * MIB)
    yield sandbox
    sandbox.close()


def call(sandbox, *request, keep_alive=lambda: None):
    return sandbox.caller(keep_alive)(*request, cpu_seconds=0)


def begun(gate):
    note = Path(f"{gate}.begun")
    return psutil.Process(int(wait_until(lambda: note.exists() and note.read_text())))


def test_a_process_outlives_the_thread_that_first_needed_it_but_not_the_sandbox(sandbox):
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(call, sandbox, "pid").result()
    with pytest.raises(CallFailed, match="KeyError: no such thing"):
        call(sandbox, "fail")
    assert call(sandbox, "pid") == first
    sandbox.close()
    assert not psutil.pid_exists(first)
    with pytest.raises(SandboxError, match="closed"):
        call(sandbox, "pid")


def test_a_spare_process_stands_by_for_when_a_call_hangs(sandbox, threads, tmp_path):
    before = set(psutil.Process().children())
    first = call(sandbox, "pid")
    (spare,) = {child.pid for child in set(psutil.Process().children()) - before} - {first}
    threads.submit(call, sandbox, "wait_for", tmp_path / "never")
    assert begun(tmp_path / "never").pid == first
    assert call(sandbox, "pid") == spare


def test_work_in_c_code_runs_out_of_time(sandbox):
    with pytest.raises(OutOfTime):
        call(sandbox, "spin", 0.1)
    assert call(sandbox, "pid")


def test_time_without_a_cpu_does_not_count(sandbox, threads, tmp_path):
    waiting = threads.submit(call, sandbox, "wait_for", tmp_path / "gate")
    process = begun(tmp_path / "gate")
    process.suspend()
    time.sleep(0.5)
    process.resume()
    (tmp_path / "gate").touch()
    assert waiting.result() == process.pid


def test_a_process_that_never_answers_is_a_fault_and_no_timeout(sandbox, tmp_path, monkeypatch):
    first = call(sandbox, "pid")
    monkeypatch.setattr(lanes, "STALL_SECONDS", 0.2)
    with pytest.raises(SandboxError, match="gave no answer"):
        call(sandbox, "wait_for", tmp_path / "never")
    assert not psutil.pid_exists(first)


def test_memory_is_limited_and_a_bloated_process_is_replaced(sandbox):
    with pytest.raises(CallFailed, match="out of memory"):
        call(sandbox, "keep", 300 * MIB)
    assert len({call(sandbox, "keep", 150 * MIB) for _ in range(3)}) == 3


def test_a_crash_is_the_calls_fault_and_being_killed_is_not(sandbox):
    with pytest.raises(CallFailed, match="crashed with SIGSEGV"):
        call(sandbox, "end_with", "SIGSEGV")
    with pytest.raises(SandboxError, match="ended with status -9"):
        call(sandbox, "end_with", "SIGKILL")


def test_a_call_survives_its_process_being_killed(sandbox, threads, tmp_path):
    idle = psutil.Process(call(sandbox, "pid"))
    idle.kill()
    waiting = threads.submit(call, sandbox, "wait_for", tmp_path / "gate")
    busy = begun(tmp_path / "gate")
    busy.kill()
    (tmp_path / "gate").touch()
    assert waiting.result() not in (idle.pid, busy.pid)


def test_quick_calls_pass_any_number_of_slow_ones_which_still_finish(sandbox, threads, tmp_path):
    slow = [threads.submit(call, sandbox, "wait_for", tmp_path / str(index)) for index in range(4)]
    wait_until(lambda: len(list(tmp_path.glob("*.begun"))) == 4)
    assert call(sandbox, "pid")
    assert not any(future.done() for future in slow)
    for index in range(4):
        (tmp_path / str(index)).touch()
    assert len({future.result() for future in slow}) <= 2


def test_a_caller_that_is_blocked_holds_no_place(sandbox, threads, tmp_path):
    blocked, release = threading.Event(), threading.Event()

    def keep_alive():
        if (tmp_path / "gate.begun").exists():
            blocked.set()
            release.wait(60)

    waiting = threads.submit(call, sandbox, "wait_for", tmp_path / "gate", keep_alive=keep_alive)
    assert blocked.wait(30)
    (tmp_path / "gate").touch()
    assert call(sandbox, "pid")
    assert not waiting.done()
    release.set()
    assert waiting.result()


def test_abandoned_work_is_stopped(sandbox, tmp_path):
    def keep_alive():
        if (tmp_path / "never.begun").exists():
            raise Abandoned

    process = psutil.Process(call(sandbox, "pid"))
    with pytest.raises(Abandoned):
        call(sandbox, "wait_for", tmp_path / "never", keep_alive=keep_alive)
    wait_until(lambda: is_gone(process))


@pytest.mark.parametrize("budget", [{"cpu_seconds": 1}, {"clock_seconds": 2}], ids=["cpu", "clock"])
def test_a_call_whose_process_is_frozen_is_tried_again_and_is_no_timeout(sandbox, threads, tmp_path, budget):
    waiting = threads.submit(sandbox.caller(lambda: None), "wait_for", tmp_path / "gate", **budget)
    frozen = begun(tmp_path / "gate")
    frozen.suspend()
    (tmp_path / "gate").touch()
    assert waiting.result() != frozen.pid
    assert is_gone(frozen)


def test_a_process_that_freezes_before_it_has_read_a_large_request_is_lost(sandbox, monkeypatch):
    frozen = psutil.Process(call(sandbox, "pid"))
    frozen.suspend()
    monkeypatch.setattr(lanes.Process, "is_fit", lambda self: True)
    assert call(sandbox, "keep", bytes(20 * MIB)) != frozen.pid


def test_only_a_call_on_the_clock_may_sleep(sandbox):
    assert sandbox.caller(lambda: None)("sleep", 3.5, clock_seconds=60)
    with pytest.raises(Lost, match="frozen"):
        call(sandbox, "sleep", 600)


def test_what_earlier_calls_left_in_memory_does_not_fail_a_call(sandbox):
    assert call(sandbox, "keep", 80 * MIB) != call(sandbox, "keep", 180 * MIB)


def test_a_process_knows_that_it_came_near_its_memory_limit(sandbox):
    room = 256 * MIB - psutil.Process(call(sandbox, "pid")).memory_info().vms
    assert [call(sandbox, "borrow", size) for size in (room // 2, room - 10 * MIB, 0)] == [False, True, True]


def test_waiting_for_a_cpu_is_not_a_processs_own_time():
    rivals = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(4)]
    try:
        for rival in rivals:
            os.sched_setaffinity(rival.pid, [min(os.sched_getaffinity(0))])
        activity, started_at = Activity(rivals[0].pid), time.monotonic()
        wait_until(lambda: activity.look() or activity.own_seconds > 0.2)
        assert activity.own_seconds < (time.monotonic() - started_at) / 2
        assert activity.dormant_seconds == activity.stopped_seconds == 0
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
