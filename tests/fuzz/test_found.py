import pytest

from tests.fuzz.targets import FOUND, SEEDS, TARGETS

INPUTS = [(name, seed) for name, seeds in SEEDS.items() for seed in seeds]
INPUTS += [(path.name.partition("-")[0], path.read_bytes()) for path in sorted(FOUND.glob("*"))]


@pytest.mark.parametrize(("target", "data"), INPUTS, ids=range(len(INPUTS)))
def test_the_fuzzers_seeds_and_findings_agree_with_the_reference(target, data):
    TARGETS[target](data)
