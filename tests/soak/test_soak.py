import re
import subprocess
import sys

import pytest

from tests.support.shared import ROOT


# On a loaded machine, each restart can take a minute.
@pytest.mark.timeout(900)
def test_a_tiny_soak_loses_nothing():
    sizes = ["--rollouts=36000", "--rollouts-a-fault=3000", "--distinct-groups=300"]
    command = [sys.executable, "-m", "tests.soak", *sizes]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"under (\d+) faults .*: 0 groups differed", result.stdout)[1]) > 0
