import subprocess
import sys

import pytest


@pytest.mark.parametrize("adapter", ["trl", "verl", "openrlhf", "easyr1", "swift", "slime"])
def test_an_adapter_imports_neither_its_trainer_nor_the_server(adapter):
    code = f"import sys, trackscore.integrations.{adapter}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "grpc" in loaded
    assert not loaded & {adapter, "numpy", "torch", "trackscore_server"}
