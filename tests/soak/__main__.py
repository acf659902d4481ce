"""Scores under random faults, and compares every field of every score with a fault-free run."""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.soak.fleet import SERVER_FLAGS, SHARES, Fleet
from tests.soak.trainer import RUNNING, STARTING, STOPPING, train
from tests.soak.workload import make_groups
from tests.support.judges import MockJudge
from tests.support.servers import Server
from trackscore import Client


def score_without_faults(groups):
    with (
        MockJudge() as judge,
        Server(*SERVER_FLAGS, *judge.flags()) as server,
        Client(server.target, on_error="mask") as client,
    ):
        return {details: list(client.score_groups(groups, details=details)) for details in (False, True)}


def start_trainers(fleet, seed, groups, expected):
    """Gives their counts, and the phase that they follow. Neither has a lock for a frozen one to hold."""
    context = multiprocessing.get_context("spawn")
    direct, proxied = ([part.target for part in parts] for parts in (fleet.servers, fleet.proxies))
    plans = [(proxied, False, 64), (direct, True, 64), ([proxied[0], direct[1]], False, 1)]
    counts, phase = [context.RawArray("q", 3) for _ in plans], context.RawValue("b", STARTING)
    for number, (target, use_async, max_connections) in enumerate(plans):
        options = {"target": target, "use_async": use_async, "max_connections": max_connections}
        trainer = context.Process(
            target=train,
            args=(f"{seed}/{number}", groups, expected),
            kwargs={**options, "counts": counts[number], "phase": phase},
        )
        trainer.start()
        fleet.callback(trainer.kill)
        fleet.trainers.append(trainer)
    return counts, phase


def soak(rollouts, rollouts_a_fault, distinct_groups, seed):
    """Whether it got to the end with nothing wrong. SIGTERM ends it early, with the result so far."""
    started_at, rng, groups = time.monotonic(), random.Random(seed), make_groups(seed, distinct_groups)
    expected, faults, stops = score_without_faults(groups), Counter(), []
    with tempfile.TemporaryDirectory() as folder, Fleet(rng, Path(folder, "token")) as fleet:
        fleet.start()
        os.environ["TRACKSCORE_TOKEN_FILE"] = str(Path(folder, "token"))
        counts, phase = start_trainers(fleet, seed, groups, expected)
        # By rollouts and not by the clock, so that a slow machine meets as many faults.
        fault_at = 0
        signal.signal(signal.SIGTERM, lambda number, frame: stops.append(number))
        while (done := sum(count[0] for count in counts)) < rollouts and all(
            t.is_alive() for t in fleet.trainers
        ):
            if stops:
                break
            if done >= fault_at and all(count[0] for count in counts):
                phase.value = RUNNING
                (fault,) = rng.choices(list(SHARES), list(SHARES.values()))
                print(f"{time.monotonic() - started_at:6.0f} s {done:>11,} {fault.__name__}", flush=True)
                fault(fleet)
                faults[fault.__name__] += 1
                fault_at += rng.expovariate(1 / rollouts_a_fault)
            time.sleep(0.05)
        phase.value = STOPPING
        for trainer in fleet.trainers:
            trainer.join()
        failed = sum(trainer.exitcode != 0 for trainer in fleet.trainers)
        wrongly_killed = len(fleet.wrongly_killed())
    done, differing, unjudged = (sum(count[place] for count in counts) for place in range(3))
    print(", ".join(f"{count} {name}" for name, count in faults.most_common()))
    print(
        f"{done:,} rollouts under {faults.total()} faults in {time.monotonic() - started_at:.0f} s: "
        f"{differing} groups differed, {failed} clients failed, {wrongly_killed} busy workers were killed, "
        f"{unjudged} groups were masked while the judge talked nonsense"
    )
    return not (stops or differing or failed or wrongly_killed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=1_000_000)
    parser.add_argument("--rollouts-a-fault", type=int, default=40_000, help="on average")
    parser.add_argument("--distinct-groups", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    # A developer's own token or certificates are not for these servers.
    for name in [name for name in os.environ if name.startswith("TRACKSCORE_")]:
        del os.environ[name]
    sys.exit(0 if soak(**vars(parser.parse_args())) else 1)
