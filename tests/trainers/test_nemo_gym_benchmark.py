import re
import subprocess
import sys

from tests.support.servers import SERVER_PYTHON
from tests.support.shared import ROOT


def test_the_benchmark_runs_every_path():
    """It stops if a path's rewards are not those of `Client`."""
    command = [SERVER_PYTHON, "-m", "benchmarks.adapters", "--quick", "--gym-python", sys.executable]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    for path, tables in (("TRL", 3), ("verl", 4), ("OpenRLHF", 4), ("Gym adapter", 5)):
        assert len(re.findall(rf"^{path} +\d", output, re.M)) == tables
