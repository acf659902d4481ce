"""The code blocks of the docs, so that the tests run what readers copy."""

import re
import shlex
import subprocess
import sys

from tests.support.shared import ROOT

# Eight pictures of 1920 x 1080 and the text take about 21,900 of Qwen2.5-VL's tokens.
PROMPT_TOKENS, COMPLETION_TOKENS = 24576, 2048


def blocks(heading, language, page="guides/training.md"):
    sections = re.split(r"^##+ ", (ROOT / "docs" / page).read_text(), flags=re.M)
    (section,) = [text for text in sections if text.startswith(heading)]
    return re.findall(rf"```{language}\n(.*?)```", section, re.S)


def commands(heading, target, page="guides/training.md"):
    """Each shell command as its words, with `target` for the server's address."""
    text = "".join(blocks(heading, "sh", page)).replace("\\\n", "").replace("reward-host:50051", target)
    return [
        shlex.split(line, comments=True)
        for line in text.replace("PATH/TO/trackscore", str(ROOT)).splitlines()
    ]


def flag(words, name):
    return words[words.index(name) + 1]


def substituted(word):
    """What the shell makes of `$(python ...)`."""
    python, *arguments = word.removeprefix("$(").removesuffix(")").split()
    assert python == "python"
    return subprocess.check_output([sys.executable, *arguments], text=True).strip()
