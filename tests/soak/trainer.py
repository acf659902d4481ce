"""A client's process: it scores step after step, and compares each score with the fault-free one."""

import asyncio
import gc
import logging
import random
import time

from trackscore import AsyncClient, Client

STARTING, RUNNING, STOPPING = range(3)
_STEP_GROUPS = 256
_DETAILED_SHARE = 0.03


def train(seed, groups, expected, *, target, use_async, max_connections, counts, phase):
    """`expected[details][i]` has the scores of `groups[i]`. `counts` is (rollouts, differing, unjudged)."""
    logging.getLogger("trackscore").setLevel(logging.ERROR)
    rng = random.Random(seed)
    # Long enough for every server to be down at once on a loaded machine.
    options = {"on_error": "mask", "timeout_seconds": 120, "max_connections": max_connections}
    client = (AsyncClient if use_async else Client)(target, **options)

    async def score_each(pairs, details):
        return await asyncio.gather(*(client.score(*pair, details=details) for pair in pairs))

    gc.freeze()
    while phase.value != STOPPING:
        # After its first step it waits for the other clients, so that little is scored before the faults.
        if phase.value == STARTING and counts[0]:
            time.sleep(0.05)
            continue
        chosen, details = rng.choices(range(len(groups)), k=_STEP_GROUPS), rng.random() < _DETAILED_SHARE
        # The server remembers its judge's verdicts, so each step asks in new words.
        question = f"What falls in step {rng.random()}?"
        pairs = [({**row, "question": question}, texts) for row, texts in (groups[index] for index in chosen)]
        results = (
            asyncio.run(score_each(pairs, details))
            if use_async
            else client.score_groups(pairs, details=details)
        )
        for index, scores in zip(chosen, results, strict=True):
            counts[0] += len(scores)
            if all(score.reward is None and "control question wrong" in score.error for score in scores):
                # A judge that talks nonsense costs groups their rewards, which must never become 0.
                counts[2] += 1
            elif scores != expected[details][index]:
                counts[1] += 1
                print(f"group {index} differs:\n  {scores}\n  {expected[details][index]}", flush=True)
