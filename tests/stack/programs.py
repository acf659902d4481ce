"""Runs other programs, and the commands that the docs give."""

import re
import subprocess
from contextlib import contextmanager

from tests.support.shared import ROOT


def run(*command, **options):
    """The standard output of a command that must succeed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def shell(script, **options):
    return run("sh", "-ec", script, **options)


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def documented(page, heading, language="sh"):
    """The first code block in that language under a heading of a page in docs/."""
    text = (ROOT / "docs" / page).read_text()
    section = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^##|\Z)", text, re.M | re.S)[1]
    return re.search(rf"^```{language}\n(.*?)^```", section, re.M | re.S)[1]
