"""Plug-ins for the tests. The completion tells `obey` what to do."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from beside import MOST_WORDS

print("printed on import")
_loops = set()


@dataclass
class Count:
    words: "int"


def brevity(row, completion):
    count = Count(len(completion.split()))
    return {
        "reward": float(count.words <= row.get("most_words", MOST_WORDS)),
        "words": count.words,
        "note": "x",
    }


def fields(row, completion):
    """1 if the row is exactly what the completion says. It then spoils its row."""
    same = row == json.loads(completion)
    row.clear()
    return same


def obey(row, completion):
    order, _, rest = completion.partition(" ")
    if order == "print":
        print("\ud800 \u00e9" * 100_000, flush=True)
        os.write(1, b"noise")
        assert sys.stdin.read() == ""
    elif order == "sleep":
        time.sleep(600)
    elif order == "spin":
        return 9**9**9
    elif order == "poll":
        while True:
            time.sleep(0.05)
    elif order == "spin-then-sleep":
        until = time.process_time() + 0.7
        while time.process_time() < until:
            pass
        time.sleep(600)
    elif order == "run":
        subprocess.run(rest, shell=True)
    elif order == "run-apart":
        subprocess.run(rest, shell=True, start_new_session=True)
    elif order == "fork-and-return":
        if not (child := os.fork()):
            return 1
        os.waitpid(child, 0)
    elif order == "fork-and-die":
        if not os.fork():
            time.sleep(600)
        os.kill(os.getpid(), signal.Signals[rest])
    elif order == "raise":
        raise KeyError("no such thing")
    elif order == "exit":
        sys.exit(0)
    elif order == "die":
        os._exit(1)
    elif order == "hoard":
        return bytes(1 << 40)
    elif order == "return":
        return json.loads(rest)
    return 0.5


def echoes_prompt(row, completion):
    return completion in json.dumps(row["prompt"])


def meet(row, completion):
    """Waits until so many calls are under way, and gives how many there were."""
    folder = Path(row["folder"])
    (folder / completion).touch()
    while len(list(folder.iterdir())) < row["calls"]:
        time.sleep(0.05)
    return {"reward": 1, "met": len(list(folder.iterdir()))}


async def meet_async(row, completion):
    import asyncio

    _loops.add(asyncio.get_running_loop())
    if completion == "raise":
        raise KeyError("no such thing")
    return await asyncio.to_thread(meet, row, completion) | {"loops": len(_loops)}


def alone(row, completion):
    """1 if no other call ran during its nap."""
    (note := Path(row["folder"], completion)).touch()
    time.sleep(0.2)
    is_alone = len(list(note.parent.iterdir())) == 1
    note.unlink()
    return is_alone


def halved(row, completion):
    import trackscore

    (score,) = trackscore.score(row["inner"], [completion])
    return {"reward": score.reward / 2, "has_key": bool(os.environ["TRACKSCORE_JUDGE_KEY"])}
