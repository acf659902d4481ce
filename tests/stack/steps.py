"""A training step with known rewards, and ways to see where it was scored."""

import threading
from contextlib import suppress
from urllib.request import urlopen

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support.rows import check_numbered, numbered_pairs

GROUPS, GROUP_SIZE = 1000, 16
ROLLOUTS = GROUPS * GROUP_SIZE
_STEP = list(numbered_pairs(range(GROUPS), size=GROUP_SIZE))


def score_step(client, pairs=_STEP):
    """Checks that every completion gets its own reward, once and in order."""
    check_numbered(client.score_groups(pairs), GROUPS, size=GROUP_SIZE)


def score_estimates(client, groups=1):
    """Through the example plug-in, deploy/plugins/estimates.py."""
    pair = (
        {"verifier": "estimate", "expected_answer": 8},
        ["<answer>8</answer>", "<answer>6</answer>", "Many."],
    )
    results = [
        [(s.reward, s.figures["exact"]) for s in scores] for scores in client.score_groups([pair] * groups)
    ]
    assert results == [[(1, 1), (0.75, 0), (0, 0)]] * groups


def score_step_while_killing(client, processes, caplog):
    """They are frozen halfway, and killed a moment later, so that they die holding groups."""
    killer = threading.Timer(1, signal_all, [processes, psutil.Process.kill])

    def pairs():
        yield from _STEP[: GROUPS // 2]
        signal_all(processes, psutil.Process.suspend)
        killer.start()
        yield from _STEP[GROUPS // 2 :]

    caplog.clear()
    score_step(client, pairs())
    killer.join()
    assert "will resend" in caplog.text


def signal_all(processes, send):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            send(process)


def process_tree(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def rollouts_at(url):
    with urlopen(url) as response:
        families = list(text_string_to_metric_families(response.read().decode()))
    return sum(
        s.value for family in families for s in family.samples if s.name == "trackscore_rollouts_total"
    )


def step_reaches(client, urls):
    """Scores a step, and says whether each of these metrics pages counted a part of it."""
    before = [rollouts_at(url) for url in urls]
    score_step(client)
    shares = [rollouts_at(url) - count for url, count in zip(urls, before, strict=True)]
    assert sum(shares) == ROLLOUTS
    return all(shares)
