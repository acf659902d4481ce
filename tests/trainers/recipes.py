"""The code blocks of docs/trainers.md, so that the tests run what readers copy."""

import re
import shlex

from tests.support.shared import ROOT


def blocks(heading, language):
    sections = re.split(r"^## ", (ROOT / "docs/trainers.md").read_text(), flags=re.M)
    (section,) = [text for text in sections if text.startswith(heading)]
    return re.findall(rf"```{language}\n(.*?)```", section, re.S)


def commands(heading, target):
    """Each shell command as its words, with `target` for the server's address."""
    text = "".join(blocks(heading, "sh")).replace("\\\n", "").replace("reward-host:50051", target)
    return [
        shlex.split(line, comments=True)
        for line in text.replace("PATH/TO/trackscore", str(ROOT)).splitlines()
    ]
