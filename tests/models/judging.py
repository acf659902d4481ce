"""How well a model judges: `make try-judge JUDGE=MODEL` serves it on the CPU, and prints its figures.

The questions, answers and captions below are model-labelled.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean

from tests.support.servers import run_cli, wait_until

# The question, its gold, a right answer in other words, and a wrong one.
ANSWERS = [
    (
        "What does the man do after he stands up?",
        "opens the door",
        "he pulls the door open",
        "he closes the window",
    ),
    ("Why is the baby crying?", "it is hungry", "the baby wants food", "the baby is cold"),
    ("Which animal crosses the road?", "a dog", "a small brown puppy", "a cat"),
    ("Where does the scene take place?", "in a kitchen", "the kitchen of a house", "on a beach"),
    ("How many people get on the bus?", "three", "3 passengers", "five people"),
    ("What is the woman holding?", "an umbrella", "she has an umbrella in her hand", "a newspaper"),
    ("Which way does the car turn?", "left", "to the left", "to the right"),
    ("What is the weather like?", "rainy", "it is raining", "it is sunny and dry"),
    ("How does the boy feel at the end?", "happy", "he is cheerful", "he is angry"),
    ("What sport is being played?", "soccer", "a soccer match", "a game of tennis"),
]
# A caption, and questions about it whose first option is the right one.
CAPTIONS = {
    "A woman in a green coat walks two dogs along a snowy street at night, and then enters a bakery.": [
        ("What color is the woman's coat?", ["green", "red", "blue", "black"]),
        ("How many dogs are there?", ["two", "one", "three", "four"]),
        ("Which shop does she enter?", ["a bakery", "a pharmacy", "a bank", "a library"]),
        ("When does it happen?", ["at night", "at noon", "at dawn"]),
    ],
    "A boy builds a tower of wooden blocks on a carpet. A cat knocks it over, and the boy laughs.": [
        ("What are the blocks made of?", ["wood", "plastic", "stone", "foam"]),
        ("What knocks the tower over?", ["a cat", "a ball", "a baby", "the wind"]),
        ("How does the boy react?", ["he laughs", "he cries", "he leaves"]),
        ("What does the tower stand on?", ["a carpet", "a table", "a bed", "sand"]),
    ],
}


def judge_rows(count=None):
    return [
        {"verifier": "judge", "question": question, "expected_answer": gold, "completions": [right, wrong]}
        for question, gold, right, wrong in ANSWERS[:count]
    ]


def caption_rows(count=None):
    return [
        {
            "questions": [{"question": q, "options": o, "answer": "A"} for q, o in asked],
            "completions": [caption],
        }
        for caption, asked in list(CAPTIONS.items())[:count]
    ]


@contextmanager
def served(model, folder):
    """Gives a configuration whose judge is this model, under `transformers serve`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        model,
        "--device=cpu",
        "--dtype=float32",
    ]
    command += ["--host=127.0.0.1", f"--port={port}"]

    def is_up():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200

    (config := folder / "judge.toml").write_text(
        f'[judge]\nendpoint = "http://127.0.0.1:{port}/v1"\nmodel = "{model}"\n'
        "concurrency = 1\ntimeout_seconds = 3000\n"
    )
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=environment) as server,
    ):
        try:
            wait_until(is_up, 600)
            yield config
        finally:
            server.kill()


def run(command, rows, config, *flags):
    text = "".join(json.dumps(row) + "\n" for row in rows)
    return run_cli(command, "-", "--config", config, *flags, input=text, timeout=None).stdout


def scores(rows, config):
    return [json.loads(line) for line in run("score", rows, config).splitlines()]


def audited(rows, config):
    return json.loads(run("audit", rows, config, "--json"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, served(sys.argv[1], Path(folder)) as config:
        judged, captioned = scores(judge_rows(), config), scores(caption_rows(), config)
        for name, some in (
            ("right answers", judged[::2]),
            ("wrong answers", judged[1::2]),
            ("captions", captioned),
        ):
            rewards = [score["reward"] for score in some if score["reward"] is not None]
            derailed = sum(score["reason"] == "judge_derailed" for score in some)
            mean = f"{fmean(rewards):.2f}" if rewards else "nothing"
            print(
                f"{name} earn {mean}; of {len(some)}, {len(some) - len(rewards)} failed, {derailed} derailed"
            )
            print(
                *(f"  {score['judge_reply'] or score['error']!r:.300}" for score in some),
                sep="\n",
                flush=True,
            )
        for kind, policies in audited([*judge_rows(4), *caption_rows(1)], config)["mean_rewards"].items():
            print(kind, {name: round(mean["idf1"], 2) for name, mean in policies.items()})
