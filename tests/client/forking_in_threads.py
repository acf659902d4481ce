"""A program in which two threads fork while others make clients. Its argument is the server's address."""

import os
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

from tests.support.rows import check_numbered, numbered_pairs
from trackscore import Client

warnings.filterwarnings("ignore", ".*use of fork")
target, done = sys.argv[1], threading.Event()
shared = Client(target)


def score(client):
    check_numbered(client.score_groups(numbered_pairs(range(2))), 2)


def make_clients():
    while not done.is_set():
        with Client(target) as client:
            score(client)


def fork_often():
    for _ in range(25):
        score(shared)
        if not (child := os.fork()):
            try:
                with shared:
                    score(shared)
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0


with ThreadPoolExecutor(5) as pool:
    makers, forkers = (
        [pool.submit(make_clients) for _ in range(3)],
        [pool.submit(fork_often) for _ in range(2)],
    )
    errors = [forker.exception() for forker in forkers]
    done.set()
    assert errors + [maker.exception() for maker in makers] == [None] * 5, errors
