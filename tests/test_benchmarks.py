import re
import subprocess
import sys

from benchmarks.measures import SECTIONS
from tests.support.shared import ROOT


def test_every_section_of_the_benchmark_runs():
    output = subprocess.check_output([sys.executable, "-m", "benchmarks", "--quick"], cwd=ROOT, text=True)
    assert re.findall(r"^(\w+): ", output, re.M) == list(SECTIONS)
    assert re.search(r"^mixed +64 ", output, re.M)


def test_the_viewers_benchmark_runs():
    command = [sys.executable, "-m", "benchmarks.viewer", "--rollouts=1"]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    assert re.search(r"^rollouts\?sort=reward +[\d.]+ +2,048$", output, re.M)
