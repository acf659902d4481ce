"""An earlier release's own code, taken from the history of this checkout."""

import io
import subprocess
import tarfile

from tests.support.shared import ROOT

FIRST_RELEASE = "daf59c1"


def check_out(commit, folder):
    """Gives the PYTHONPATH under which that release is imported. Raises if the history lacks it."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)
        files.extractall(folder)
    return f"{folder}/client:{folder}/server"
