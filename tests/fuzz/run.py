"""Fuzzes each parser of answers and masks: python -m tests.fuzz.run [SECONDS_EACH [TARGET]].

A failing input is saved under tests/fuzz/found, where test_found.py replays it from then on.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["trackscore", "trackscore_server", "tests"]):
    from tests.fuzz.targets import FOUND, NATIVE_WORDS, SEEDS, TARGETS


def fuzz(name, seconds):
    with tempfile.TemporaryDirectory() as folder:
        corpus, words = Path(folder, "corpus"), Path(folder, "words")
        corpus.mkdir()
        for index, seed in enumerate(SEEDS[name]):
            (corpus / str(index)).write_bytes(seed)
        words.write_text(
            "".join(
                '"{}"\n'.format("".join(f"\\x{byte:02x}" for byte in word.encode())) for word in NATIVE_WORDS
            )
        )
        flags = [
            f"-max_total_time={seconds}",
            f"-dict={words}",
            f"-artifact_prefix={FOUND}/{name}-",
            "-max_len=600",
        ]
        FOUND.mkdir(exist_ok=True)
        atheris.Setup([sys.argv[0], str(corpus), *flags], TARGETS[name])
        atheris.Fuzz()


if __name__ == "__main__":
    seconds, *chosen = sys.argv[1:] or ["180"]
    if chosen:
        fuzz(chosen[0], seconds)
    # libFuzzer ends its process, so each target needs its own.
    sys.exit(
        max(subprocess.call([sys.executable, "-m", "tests.fuzz.run", seconds, name]) != 0 for name in TARGETS)
    )
