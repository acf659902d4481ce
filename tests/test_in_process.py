"""`trackscore.score`, which must give what a server gives, and how a score prints."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import trackscore
from benchmarks import own_data
from tests.support.rows import BOX_ROW, LEFT, LEFT_HALF, make_answer, make_row
from tests.support.shared import ROOT, read_jsonl
from tests.tools.cli.chat_server import ChatServer, reply
from trackscore import Client, InvalidRowError, JudgeFailedError, Score

POINT_ROW, POINT = make_row("pt", [LEFT_HALF, None]), make_answer("pt", (1, 1, LEFT), (1, 2, None))
SUM = {"verifier": "numeric", "expected_answer": "2\\sqrt{2}"}


def python(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "options",
    [{}, {"reward_rule": "gym", "format_weight": 0.2}, {"answer_format": "qwen", "parsing": "salvage"}],
)
def test_every_field_equals_a_servers(server, options):
    rows = [*read_jsonl(ROOT / "examples/rollouts.jsonl"), {"objects": 3}, {"verifier": "unheard"}]
    with Client(server.target, on_error="mask", **options) as client:
        for row in rows:
            texts = [*row.get("completions", []), row.get("completion", ""), "<think>" + POINT]
            own = trackscore.score(row, iter(texts), details=True, on_error="mask", **options)
            assert own == client.score(row, texts, details=True)


def test_mistakes_raise_as_they_do_in_a_client():
    with pytest.raises(InvalidRowError, match="objects"):
        trackscore.score({"objects": 3}, [""])
    with pytest.raises(TypeError, match="not one text"):
        trackscore.score(BOX_ROW, "an answer")
    with pytest.raises(ValueError, match="reward_rule"):
        trackscore.score(BOX_ROW, [""], reward_rule="best", on_error="mask")
    with pytest.raises(ValueError, match=r"cannot read lost\.toml"):
        trackscore.score(BOX_ROW, [""], config="lost.toml", on_error="mask")


def test_a_group_may_be_larger_than_one_message_holds():
    assert [score.reward for score in trackscore.score(POINT_ROW, [POINT, ""] * 600)] == [1, 0] * 600


def test_a_configuration_and_its_plugins_are_followed_as_they_are_edited(tmp_path):
    config, plugin = tmp_path / "server.toml", tmp_path / "own.py"
    config.write_text('port = 1\n[plugins.own]\nfunction = "own.py:reward"\n')
    for version, reward in enumerate((0.25, 0.5)):
        plugin.write_text(f"def reward(row, completion):\n    return {reward}\n")
        os.utime(plugin, (version, version))
        assert trackscore.score({"verifier": "own"}, ["a"], config=config)[0].reward == reward
    config.write_text("format_weight = 0.5")
    assert trackscore.score(POINT_ROW, [make_answer("pt", (1, 2, LEFT))], config=config)[0].reward == 0.5


def test_a_configured_judge_is_asked_and_its_failure_is_never_a_reward(tmp_path):
    row, config = (
        {"verifier": "judge", "question": "What swims?", "expected_answer": "a duck"},
        tmp_path / "a.toml",
    )
    with ChatServer() as judge:
        config.write_text(f'[judge]\nendpoint = "{judge.url}"\nmodel = "any"\n')
        judge.respond = lambda _: reply("Verdict: yes")
        (score,) = trackscore.score(row, ["<answer>a mallard</answer>"], config=config)
        assert (score.reward, score.judge_reply) == (1, "Verdict: yes")
        judge.respond = lambda _: reply("Nice weather.")
        with pytest.raises(JudgeFailedError):
            trackscore.score(row, ["<answer>a teal</answer>"], config=config)
        (score,) = trackscore.score(row, ["<answer>a drake</answer>"], config=config, on_error="mask")
        assert score.reward is None and score.error


def test_threads_that_come_and_go_share_the_sandbox():
    pairs = [(SUM, ["\\boxed{\\sqrt{8}}", "\\boxed{\\sqrt{7}}"]), (POINT_ROW, [POINT, ""])] * 4
    for _ in range(2):
        with ThreadPoolExecutor(4) as pool:
            groups = list(pool.map(lambda pair: trackscore.score(*pair), pairs))
        assert [[score.reward for score in scores] for scores in groups] == [[1, 0]] * 8


def test_both_sides_of_a_fork_score_although_other_threads_were_scoring():
    program = f"""
import os, signal, sys, threading, trackscore
def check():
    assert trackscore.score({SUM}, [r"\\boxed{{\\sqrt{{8}}}}"])[0].reward == 1
def track():
    assert trackscore.score({POINT_ROW}, [{POINT!r}] * 50)[0].reward == 1
def keep_tracking():
    while not done:
        track()
check()
done, threads = False, [threading.Thread(target=keep_tracking) for _ in range(4)]
for thread in threads:
    thread.start()
statuses = []
for work in [track] * 6 + [check]:
    if not (child := os.fork()):
        signal.alarm(200)
        work()
        sys.exit()
    done = work is check
    statuses.append(os.waitpid(child, 0)[1])
check()
print(statuses)
"""
    assert python(program) == f"{[0] * 7}\n"


def test_importing_loads_no_numerical_package_and_a_call_says_which_extra_to_install():
    program = """
import sys
from trackscore import *
assert not {"numpy", "scipy", "PIL", "pyarrow", "msgspec", "trackscore_server"} & set(sys.modules)
sys.modules["numpy"] = None
for call in (lambda: score({}, []), lambda: make_row({}), lambda: write_rows([], "rows.jsonl")):
    try:
        call()
    except ImportError as error:
        print(error)
"""
    assert python(program).count('pip install ".[server]"') == 3


def test_the_result_is_pickled_as_a_plain_list():
    scores = trackscore.score(POINT_ROW, [POINT])
    assert (type(copy := pickle.loads(pickle.dumps(scores))), copy) == (list, scores)


def test_a_score_prints_its_reward_and_why():
    row = make_row("pt", [LEFT_HALF, LEFT_HALF])
    assert str(trackscore.score(row, [make_answer("pt", (1, 1, LEFT)), "no idea"])).splitlines() == [
        "[<Score 0.667: in mask 1; visibility right 0.5; entries: 1 missing>,",
        " <Score 0: no_answer (no <answer>...</answer> pair after the reasoning)>]",
    ]
    assert str(Score(0.5, parts={"answer": 1, "evidence": 0})) == "<Score 0.5: answer 1, evidence 0>"
    judged = Score(1, extracted_answer="a cat", judge_reply="Both are cats.\nVerdict: yes\n")
    assert str(judged) == "<Score 1: read as 'a cat'; the judge says 'Verdict: yes'>"
    assert str(Score(None, error="objects is missing")) == "<Score with no reward: objects is missing>"
    assert str(Score(0.99999)) == "<Score 0.999>"


def test_a_completion_cannot_flood_or_steer_a_terminal():
    text = str(Score(0, reason="no_answer", reason_detail="\n" * 999, extracted_answer="\x1b[2J" * 999))
    assert text.isprintable() and len(text) < 200


def test_the_benchmark_builds_the_rows_of_its_pictures():
    pictures, _, rows, *_ = own_data.build_coco(20)
    assert pictures == "20" and 20 < int(rows) <= 120
