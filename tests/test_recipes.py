"""The settings in the docs' recipes without which a trainer crashes, loses reward or is open to all."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.shared import ROOT
from tests.trainers.recipes import blocks, commands, flag


def test_every_documented_server_with_a_host_has_a_token():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    starts = [
        start
        for page in pages
        for start in re.findall(r"trackscore serve [^`\n]*--host[^`\n]*", page.read_text())
    ]
    assert starts and [start for start in starts if "--token-file" not in start] == []


def test_the_recipe_makes_a_private_token_once(tmp_path):
    script = blocks("3. Start the server", "sh")[0].strip() + " --check"
    environment = {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    tokens = set()
    for _ in range(2):
        subprocess.run(["sh", "-ec", script], env=environment, check=True)
        file = tmp_path / ".trackscore-token"
        tokens.add(file.read_text().strip())
    assert ([len(token) for token in tokens], file.stat().st_mode & 0o777) == ([64], 0o600)


def test_the_check_before_training_prints_what_it_says(server, monkeypatch, capsys):
    monkeypatch.setenv("TRACKSCORE_TARGET", server.target)
    (script,) = blocks("3. Start the server", "python")
    exec(script, {})
    assert capsys.readouterr().out == script.rpartition("# ")[2] == "[1.0, 0.0]\n"


def test_slime_is_given_no_flag_that_makes_it_filter_prompts():
    (words,) = commands("slime", "")
    assert "--prompt-data" in words
    assert not {"--rollout-max-prompt-len", "--rollout-max-context-len", "--eval-max-prompt-len"} & set(words)


def test_easyr1_enlarges_no_picture_and_takes_a_small_dataset():
    (words,) = commands("EasyR1", "")
    numbers = {name: int(value) for name, value in re.findall(r"(\S+)=(\d+)\b", " ".join(words))}
    assert numbers["data.min_pixels"] == 4 * 28 * 28
    assert numbers["data.rollout_batch_size"] == numbers["worker.actor.global_batch_size"] == 16


def test_every_picture_limit_takes_the_most_frames_that_the_docs_build():
    built = max(map(int, re.findall(r"--frames (\d+)", (ROOT / "docs/guides/data.md").read_text())))
    page = (ROOT / "docs/guides/training.md").read_text()
    limits = re.findall(r"(?:limit_images|limit_mm_per_prompt)\D+(\d+)", page)
    limits.append(flag(commands("OpenRLHF", "")[0], "--data.max_images_per_prompt"))
    assert len(limits) == 4 and min(map(int, limits)) >= built
